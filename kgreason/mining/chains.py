"""Proposes the chains for and against each relation, and keeps those worth their walks."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kgreason import memory
from kgreason.data import FREE, MAX_CHAIN, FactIndex, Ints, RuleBank, reversed_chains
from kgreason.ops import distinct_rows, find, in_threads, ragged_range, segment_sum
from kgreason.ops.chunks import Amounts, split_by_rows, sums_by_key
from kgreason.ops.linking import MOST_CHAINS_OF_A_PAIR, chains_between

MIN_SUPPORT = 2
# Short chains have three atoms where a typical query has at most this many walks of three edges.
_SPARSE_WALKS = 15_000
# Chains grow no longer once this many of them link two entities that were drawn at random.
_MOST_CHANCE_LINKS = 1000
# Nor past three atoms, once this many link a typical fact: more would only repeat them.
_ENOUGH_LINKS = 170
_FACTS_TO_JUDGE_BY = 512
_MOST_WALKS_OF_A_PAIR = 1_000_000
_FACTS_TO_EXPLAIN = 200_000
# A relation with fewer facts cannot wait for a chain to explain two of them.
_FEW_FACTS = 200
_LEAST_RIVALS = 3
# A wrong answer that a chain reaches counts this much, beside 1 for a right one.
_WORTH_OF_A_RIVAL = 0.25
# Walks that only lead up to a chain's last atom are shared with other chains.
_COST_OF_A_PREFIX = 0.3
# A chain with a step to so many entities has to find answers this much more often than chance.
_CROWD, _LEAST_LIFT_OF_A_CROWD = 5000, 4
_PAIRS_OF_A_TASK = 256
# With all that is made of them: a chain that links a pair, a distinct chain, and a pair of runs.
_BYTES_OF_A_LINK, _BYTES_OF_A_CHAIN, _BYTES_OF_A_TURN = 64, 640, 512


class Examples(NamedTuple):
    """A `sample` `[n, 3]` of a relation's `facts`, and wrong pairs `head`, `rival` `[m]`."""

    relation: int
    facts: int
    sample: Tensor
    head: Tensor
    rival: Tensor


class ChainMiner:
    """Mines the facts of `index`, which is on the CPU.

    Args:
        max_length: by default the `long` chains that still add something, or else 2 or 3.
        walks: the budget: how many walks a typical query may take, over all its chains.
        most_rules: for each relation and direction.
        effort: the share of the usual samples to draw.
    """

    def __init__(
        self,
        index: FactIndex,
        *,
        max_length: int | None,
        long: bool,
        min_support: int | None,
        walks: int,
        most_rules: int,
        seed: int,
        effort: float = 1,
    ) -> None:
        self.index, self.graph, self.directed = index, index.adjacency, 2 * index.num_relations
        self.min_support, self.walks, self.most_rules = min_support, walks, most_rules
        self.random, self.effort = torch.Generator().manual_seed(seed), effort
        self.chains_at_once = memory.at_once(_BYTES_OF_A_CHAIN)
        # How many walks of each length leave each entity.
        self.reach, source = [index.keys.new_ones(index.num_entities).double()], index.source
        for _ in range(MAX_CHAIN):
            self.reach.append(segment_sum(self.reach[-1][index.target], source, index.num_entities))
        longest = int(63 / np.log2(self.directed + 1))
        if not (max_length or long):
            max_length = 3 if self.reach[3][index.target].mean() <= _SPARSE_WALKS else 2
        self.max_length = min(max_length, longest) if max_length else self._fitting_length(longest)
        self.digits = (self.directed + 1) ** index.keys.new_tensor(range(self.max_length))
        self.turns, self.branching = self._branching()

    def draw(self, relation: int, facts: Tensor) -> Examples:
        """What to mine `relation` from, given its `facts` `[n, 3]`. It takes little time."""
        most = min(max(_FACTS_TO_EXPLAIN // self.index.num_relations, 1000), 20_000)
        most = math.ceil(self.effort * most)
        sample = facts[torch.randperm(len(facts), generator=self.random, device="cpu")[:most]]
        return Examples(relation, len(facts), sample, *self._rivals(sample[:, 0], relation))

    def mine(self, examples: Examples) -> RuleBank:
        """The chains of one relation, with no confidence yet."""
        relation, facts, sample, *_ = examples
        least = self.min_support or (1 if facts < _FEW_FACTS else MIN_SUPPORT)
        body, counts = sample.new_empty(0, self.max_length), sample.new_empty(0, 2)
        for chains, found in sums_by_key(partial(self._links, examples), self.chains_at_once):
            kept = (found[:, 0] >= least) | (found[:, 1] >= _LEAST_RIVALS)
            body = torch.cat([body, self._decode(chains[kept])])
            counts = torch.cat([counts, found[kept]])
            worth = (counts[:, 0] + _WORTH_OF_A_RIVAL * counts[:, 1]) / len(sample)
            backwards = relation + self.index.num_relations, self._reversed(body)
            choices = [self._select(*side, worth) for side in ((relation, body), backwards)]
            is_leading, sides = map(torch.column_stack, zip(*choices, strict=True))
            body, counts, sides = (x[is_leading.any(dim=1)] for x in (body, counts, sides))
        support = counts[:, 0]
        # Behind a hub, one direction may afford no chain. A sample of one is better than silence.
        kept_support = sides * support[:, None]
        if kept_support.any():
            sides[kept_support.amax(dim=1).argmax()] |= ~kept_support.any(dim=0)
        free = torch.full_like(support, FREE)
        body = pad(body, (0, MAX_CHAIN - self.max_length), value=-1)
        support = support * facts // len(sample)
        head = torch.full_like(support, relation)
        rules = RuleBank(head, body, free, free, sides, support, torch.zeros_like(head).float())
        return rules.select(sides.any(dim=1))

    def _fitting_length(self, longest: int) -> int:
        index = self.index
        links = (float(reach[index.target].mean()) / index.num_entities for reach in self.reach[3:])
        longest = min(longest, 2 + sum(count <= _MOST_CHANCE_LINKS for count in links))
        judged = math.ceil(self.effort**0.5 * _FACTS_TO_JUDGE_BY)
        head, rel, tail = index.triples[:: index.num_facts // judged + 1].unbind(1)
        for length in range(3, longest):
            pairs = torch.stack([head, tail, torch.full_like(rel, length), rel], dim=1)
            sizes = np.concatenate([sizes for *_, sizes in self._search(pairs, length)])
            if np.median(sizes) > _ENOUGH_LINKS:
                return length
        return longest

    def _links(self, examples: Examples) -> Iterator[Amounts]:
        """Chains `[n]`, which may repeat, and the right and the wrong pairs `[n, 2]` of each."""
        relation, _, sample, head, rival = examples
        for chains, pairs in self._link(sample[:, 0], relation, sample[:, 2], self.max_length):
            yield chains, pad(pairs[:, None], (0, 1))
        for chains, pairs in self._link(head, relation, rival, min(self.max_length, 2)):
            yield chains, pad(pairs[:, None], (1, 0))
        # One atom is cheap, and often rules an answer out, however seldom the sample shows it.
        singles = self._singles(relation)
        yield singles, singles.new_tensor([0, _LEAST_RIVALS]).expand(len(singles), 2)

    def _link(self, head: Tensor, relation: int, tail: Tensor, length: int) -> Iterator[Amounts]:
        """The chains from each `head` `[n]` to its `tail` `[n]`, searched from the quieter end."""
        depth = (length + 1) // 2
        flip = self.reach[depth][head] > self.reach[depth][tail]
        start, end = torch.where(flip, tail, head), torch.where(flip, head, tail)
        affordable = sum(reach[start] <= _MOST_WALKS_OF_A_PAIR for reach in self.reach[2:4])
        lengths = (2 + 2 * torch.as_tensor(affordable, device="cpu")).clamp(max=length)
        own = relation + flip * self.index.num_relations
        pairs = torch.stack([start, end, lengths, own], dim=1)
        for flipped in (False, True):
            for *found, _ in self._search(pairs[flip == flipped], length):
                columns = (torch.from_numpy(column).split(self.chains_at_once) for column in found)
                for chains, count in zip(*columns, strict=True):
                    yield self._turned(chains) if flipped else chains, count

    def _search(self, pairs: Tensor, length: int) -> Iterator[tuple[Ints, Ints, Ints]]:
        """For a few of `pairs` `[n, 4]` at a time, as `chains_between` takes them: their distinct
        chains of up to `length` atoms, how many pairs each links, and how many each pair has."""

        def search(part: Tensor) -> tuple[Ints, Ints, Ints]:
            chains, sizes = chains_between(self.graph, part.numpy())
            return *np.unique(chains, return_counts=True), sizes

        most = min((self.directed + 1) ** length, MOST_CHAINS_OF_A_PAIR)
        for chunk in filter(len, pairs.split(memory.at_once(most * _BYTES_OF_A_LINK))):
            size = min(math.ceil(len(chunk) / torch.get_num_threads()), _PAIRS_OF_A_TASK)
            yield from in_threads(search, chunk.split(size))

    def _rivals(self, head: Tensor, relation: int) -> tuple[Tensor, Tensor]:
        """Wrong answers for some of `head` `[n]`: near it, and tails of `relation` elsewhere."""
        index, count = self.index, min(max(2 * len(head), math.ceil(400 * self.effort)), 4000)
        head = head[torch.arange(count, device="cpu") % len(head)]

        def step(entity: Tensor) -> Tensor:
            span = index.span(entity)
            draw = torch.randint(2**40, (count,), generator=self.random, device="cpu")
            return index.target[span.start + draw % span.size]

        near = step(head)
        near[count // 4 :] = step(near)[count // 4 :]
        head, near = distinct_rows(torch.stack([head, near], dim=1)).T.contiguous()
        rel = torch.full_like(head, relation)
        plausible = index.span(near, index.inverse(rel)).size > 0
        wrong = plausible & (index.lookup(head, rel, near) < 0)
        return head[wrong], near[wrong]

    def _singles(self, relation: int) -> Tensor:
        """The chains of one atom that can join a head of `relation` to one of its tails."""
        rel = torch.arange(self.directed, device="cpu")
        back = torch.full_like(rel, relation + self.index.num_relations)
        fits = (self._onward(back, rel) > 0) & (self._onward(rel, back) > 0)
        return rel[fits & (rel != relation)] + 1

    def _select(self, asked: int, body: Tensor, worth: Tensor) -> tuple[Tensor, Tensor]:
        """Masks of the chains `body` `[n, length]` that serve `asked` best: the leading ones, which
        alone matter to a choice among more chains, and those of them that fit in the budget.

        `worth` `[n]` is about the share of the queries whose answer a chain reaches.
        """
        walks, prefixes = torch.ones_like(worth), torch.zeros_like(worth)
        crowded = torch.zeros_like(worth, dtype=torch.bool)
        previous = self.index.inverse(torch.full_like(body[:, 0], asked))
        for rel in body.unbind(1):
            prefixes += walks * (rel >= 0)
            onward = torch.where(rel >= 0, self._onward(previous, rel), 1)
            walks, previous = walks * onward, rel
            crowded |= onward > _CROWD
        lift = worth * self.index.num_entities / (walks + 1e-3)
        # The fixed part of the cost is what limits the number of rules.
        cost = walks + _COST_OF_A_PREFIX * prefixes + self.walks / (self.most_rules + 1)
        order = (worth * lift.log1p() / cost).argsort(descending=True, stable=True)
        affordable = cost <= self.walks / 4 + self.walks / (self.most_rules + 1)
        telling = ~crowded | (lift >= _LEAST_LIFT_OF_A_CROWD)
        order = order[(affordable & telling)[order]][: self.most_rules]
        chosen, none = order[cost[order].cumsum(0) <= self.walks], torch.zeros_like(crowded)
        return none.index_fill(0, order, True), none.index_fill(0, chosen, True)

    def _onward(self, before: Tensor, rel: Tensor) -> Tensor:
        """The mean number of `rel` edges `[n]` that go on from the end of a `before` edge."""
        return self.branching[find(self.turns, before * self.directed + rel)]

    def _branching(self) -> tuple[Tensor, Tensor]:
        """The sorted keys and the values of `_onward`, with a last value for all other keys."""
        first_run, first_edge, rel = (torch.from_numpy(a).long() for a in self.graph[:3])
        source, size = torch.from_numpy(self.graph.run_source), first_edge.diff()
        width = first_run.diff()[source]

        def pairs_of_runs() -> Iterator[Amounts]:
            for chunk in split_by_rows(width, _BYTES_OF_A_TURN):
                row, other = ragged_range(first_run[source[chunk]], width[chunk])
                run = chunk[row]
                turn = self.index.inverse(rel[run]) * self.directed + rel[other]
                yield turn, size[run] * (size[other] - (other == run).long())

        sums = sums_by_key(pairs_of_runs, memory.at_once(_BYTES_OF_A_TURN))
        turns, walks = map(torch.cat, zip(*sums, strict=True))
        mean = walks / segment_sum(size, rel, self.directed)[turns // self.directed]
        return turns, torch.cat([mean, mean.new_zeros(1)])

    def _decode(self, chains: Tensor) -> Tensor:
        return chains[:, None] // self.digits % (self.directed + 1) - 1

    def _turned(self, chains: Tensor) -> Tensor:
        return ((self._reversed(self._decode(chains)) + 1) * self.digits).sum(dim=1)

    def _reversed(self, body: Tensor) -> Tensor:
        return reversed_chains(body, self.index.num_relations)
