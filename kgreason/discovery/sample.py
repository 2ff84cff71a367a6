"""A sample of the triples that a graph lacks, in which each triple's chance is known."""

import torch
from torch import Tensor

from kgreason.discovery.features import RIVALS, Assessed, Assessor


class AbsentSample:
    """Draws the best new answers of random queries, and facts with one or both ends replaced.

    The first are what `suggest` finds, and the rest what `check` and `audit` have to tell from
    the truth.

    Args:
        size: about how many queries to ask, and how many facts to alter.

    Attributes:
        triples: `[n, 3]`, with repeats. None is known to be true or false.
    """

    def __init__(self, assessor: Assessor, size: int) -> None:
        known, roles = assessor.known, assessor.roles
        self._roles, self._draws = roles, size / max(known.num_facts, 1)
        # Half the queries have known answers. The others are drawn from all that there are.
        every = known.num_entities * roles.size
        self._rates = size / 2 / every, size / 2 / len(roles.role)
        generator = torch.Generator().manual_seed(0)

        def lots(*shape: int) -> Tensor:
            drawn = torch.rand(shape, generator=generator, dtype=torch.double, device="cpu")
            return drawn.to(known.keys.device)

        def spread(count: int, rate: float) -> Tensor:
            """Each number below `count` with the chance `rate`: one from each stretch."""
            places = lots(int(count * min(rate, 1)) + 1)
            places = (places + torch.arange(len(places), device=places.device)) / min(rate, 1)
            return places[places < count].long()

        query, pair = spread(every, self._rates[0]), spread(len(roles.role), self._rates[1])
        head, rel = query // roles.size, query % roles.size
        is_open = known.span(head, rel).size == 0
        head = torch.cat([head[is_open], roles.entity[pair]])
        rel = torch.cat([rel[is_open], roles.role[pair]])
        parts = []
        for _, found, standing in assessor.best_answers(head, rel, RIVALS):
            kept = lots(len(found.head)) < self._kept(standing.place)
            parts.append(known.as_stored(*found.select(kept)[:3]))

        edge = (lots(size) * len(known.keys)).long()
        source, rel = known.source[edge], known.rel[edge]
        source = source.where(lots(size) < 2 / 3, roles.draw(rel, lots(size, 2)))
        parts.append(known.as_stored(source, rel, roles.draw(known.inverse(rel), lots(size, 2))))
        ids = (triples := torch.cat(parts)).unbind(1)
        self.triples = triples[(known.lookup(*ids) < 0) & (assessor.false.lookup(*ids) < 0)]

    def rate(self, relation: Tensor, assessed: Assessed) -> Tensor:
        """`[n]`: how often each triple is drawn, on average, or would be if the graph lacked it."""
        answers, chance = assessed.answers, assessed.chance
        asked = chance.new_tensor(self._rates).clamp(max=1)[(answers > 0).long()]
        found = asked * self._kept(assessed.standing.place).view_as(asked)
        altered = (answers * chance.flip(0)).sum(0) + self._roles.facts[relation] * chance.prod(0)
        return found.sum(0) + self._draws * altered / 3

    def _kept(self, place: Tensor) -> Tensor:
        """Each answer costs a query from its other end, so the later ones are thinned out."""
        return (max(self._rates[1], 1) / place.double()).clamp(max=1) * (place <= RIVALS)
