"""A sample of the triples that a graph lacks, in which each triple's chance is known."""

import torch
from torch import Tensor

from kgreason.discovery.features import Assessed, Assessor
from kgreason.discovery.standing import RIVALS, Standing
from kgreason.ops import distinct_rows

SAMPLE = 2_000
"""The most triples of one kind to learn from. Four times as many queries look for them."""


class AbsentSample:
    """Draws the best new answers of random queries, and facts with one or both ends replaced.

    The first are what `suggest` finds, and the rest what `check` and `audit` have to tell from
    the truth.

    Attributes:
        triples: `[n, 3]`, distinct. None is known to be true or false.
    """

    def __init__(self, assessor: Assessor, sample: int = SAMPLE) -> None:
        known, roles = assessor.known, assessor.roles
        size = min(sample, 2 * known.num_facts)
        self._roles, self._draws = roles, size / max(known.num_facts, 1)
        # Half the queries have known answers. The others are drawn from all that there are.
        every = known.num_entities * roles.size
        self._rates = [min(2 * size / count, 1) for count in (every, len(roles.role))]
        generator = torch.Generator().manual_seed(0)

        def lots(*shape: int) -> Tensor:
            drawn = torch.rand(shape, generator=generator, dtype=torch.double, device="cpu")
            return drawn.to(known.keys.device)

        def spread(count: int, rate: float) -> Tensor:
            """Each number below `count` with the chance `rate`: one from each stretch."""
            places = lots(int(count * rate) + 1)
            places = (places + torch.arange(len(places), device=places.device)) / rate
            return places[places < count].long()

        query, pair = spread(every, self._rates[0]), spread(len(roles.role), self._rates[1])
        head, rel = query // roles.size, query % roles.size
        is_open = known.span(head, rel).size == 0
        head = torch.cat([head[is_open], roles.entity[pair]])
        rel = torch.cat([rel[is_open], roles.role[pair]])
        batches = [
            (known.as_stored(*found[:3]), *standing)
            for _, found, standing in assessor.ranker.best_answers(head, rel, RIVALS)
        ]
        found, *columns = map(torch.cat, zip(*batches, strict=True))
        standing = Standing(*columns)
        # Each answer costs a query from its other end, so all but the surest are thinned out.
        beliefs = torch.nn.functional.pad(standing.belief, (0, size + 1))
        self._sure = beliefs.topk(size + 1).values[-1]
        self._thinning = (size / (1 / standing.place).sum()).clamp(max=RIVALS)
        parts = [found[lots(len(found)) < self._kept(standing)]]

        edge = (lots(size) * len(known.keys)).long()
        source, rel = known.source[edge], known.rel[edge]
        source = source.where(lots(size) < 2 / 3, roles.draw(rel, lots(size, 2)))
        parts.append(known.as_stored(source, rel, roles.draw(known.inverse(rel), lots(size, 2))))
        ids = (triples := distinct_rows(torch.cat(parts))).unbind(1)
        self.triples = triples[(known.lookup(*ids) < 0) & (assessor.false.lookup(*ids) < 0)]

    def rate(self, relation: Tensor, assessed: Assessed) -> Tensor:
        """`[n]`: the chance that each triple is drawn, or would be if the graph lacked it."""
        answers, chance = assessed.answers, assessed.chance
        asked = chance.new_tensor(self._rates)[(answers > 0).long()]
        found = asked * self._kept(assessed.standing).view_as(asked)
        altered = (answers * chance.flip(0)).sum(0) + self._roles.facts[relation] * chance.prod(0)
        missed = (-found).log1p().sum(0) - self._draws * altered / 3
        return (-missed.expm1()).clamp(min=1e-12)

    def _kept(self, standing: Standing) -> Tensor:
        """`[n]`: the chance that an answer is kept, once its query is asked."""
        thinned = (self._thinning / standing.place.double()).clamp(max=1)
        return thinned.masked_fill(standing.belief > self._sure, 1) * (standing.place <= RIVALS)
