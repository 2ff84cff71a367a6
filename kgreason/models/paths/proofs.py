"""Turns the paths of an answer into chain rules with their points."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph, Queries
from kgreason.logic import Atom, Measures, Proof, Rule, Term, Variable
from kgreason.mining.measures import DOUBT, chain_measures
from kgreason.models.paths.neighbors import Neighbors
from kgreason.models.paths.striking import Chain
from kgreason.models.paths.walks import Paths
from kgreason.ops.selection import best_in_groups

# A rule may lead an answer's proofs if it is among the largest, with this much of the very largest.
_MAY_LEAD, _REAL_SHARE = 12, 0.1
# Of two chains that hold about equally often, the shorter one leads.
_TRUST_IN_AN_ATOM = 0.9
_X, _Y, *_INNER = map(Variable, "XYABCDEFGHIJK")


class _Evidence(NamedTuple):
    """The paths to one answer that have the relations `rel`, from the query's entity on."""

    rel: tuple[int, ...]
    strongest: list[int]
    points: float
    paths: int


class ProofWriter:
    """Names paths in the evidence of `graph`. It remembers the record of each rule."""

    def __init__(
        self, graph: KnowledgeGraph, neighbors: Neighbors, struck: frozenset[Chain]
    ) -> None:
        self.graph, self.neighbors, self.struck = graph, neighbors, struck
        self._measures: dict[Chain, Measures] = {}

    def __call__(
        self, asked: Queries, paths: Paths, is_exact: Tensor, top: int
    ) -> list[list[Proof]]:
        """Up to `top` proofs of the tail of each of the `n` queries `asked`; `is_exact` is `[n]`.

        The most reliable rule with a real share leads. The others are those that weigh most:
        first those for the answer, then those against it.
        """
        queries = list(zip(*(column.tolist() for column in asked[:3]), strict=True))
        chains = [allowed for allowed, _ in self._sorted_out(asked, paths)]
        leaders = [_possible_leaders(own) for own in chains]
        self._measure(queries, leaders)
        shown = []
        for (_, rel, _), own, able in zip(queries, chains, leaders, strict=True):
            first = sorted(able, key=lambda chain: -self._reliability((rel, chain.rel)))[:1]
            rest = sorted((c for c in own if c not in first), key=lambda c: -abs(c.points))
            shown.append(first + sorted(rest[: top - 1], key=lambda chain: chain.points < 0))
        self._measure(queries, shown)
        return [
            [self._proof(query, chain, exact) for chain in own]
            for query, own, exact in zip(queries, shown, is_exact.tolist(), strict=True)
        ]

    def struck_points(self, asked: Queries, paths: Paths) -> list[float]:
        """What each tail of `asked` owes to struck rules; infinity if it has no other proof."""
        return [
            points if allowed else math.inf for allowed, points in self._sorted_out(asked, paths)
        ]

    def contexts(self, asked: Queries, prior: Tensor) -> list[Proof]:
        """Each answer's `prior` `[n]`, with one of the facts that it is learned from.

        That is a fact in which it answers the same relation, or else one of its commonest kind.
        """
        index = self.neighbors.index
        row, rel, span = self.neighbors.runs(asked.tail, asked.hide)
        is_asked = rel == index.inverse(asked.rel)[row]
        run = best_in_groups(span.size + index.num_facts * (is_asked & (span.size > 0)), row, 1)
        other = index.target[span.position(run, torch.zeros_like(run))]
        columns = *asked[:3], rel[run], other, span.size[run], prior
        found = []
        for head, asked_rel, tail, via, end, count, points in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            atom, fact = self._atom(head, asked_rel, tail), self._atom(tail, via, end)
            own = _X if head == tail or asked_rel >= self.graph.num_relations else _Y
            conclusion = Atom(_X, atom.relation, _X if head == tail else _Y)
            rule = Rule(conclusion, (self._pattern(own, via, _INNER[0]),))
            found.append(
                Proof(atom, "rule", points, rule, (Proof(fact, "fact", 1.0),), groundings=count)
            )
        return found

    def _sorted_out(self, asked: Queries, paths: Paths) -> Iterator[tuple[list[_Evidence], float]]:
        """Each answer's chains that are not struck, and the points of those that are."""
        ends = [(-1,) if is_loop else () for is_loop in (asked.head == asked.tail).tolist()]
        for rel, end, own in zip(asked.rel.tolist(), ends, _chains(paths, len(ends)), strict=True):
            gone = [chain for chain in own if (rel, chain.rel + end) in self.struck]
            yield [chain for chain in own if chain not in gone], sum(c.points for c in gone)

    def _proof(self, query: tuple[int, ...], chain: _Evidence, exact: bool) -> Proof:
        head, rel, tail = query
        atom, stops = self._atom(head, rel, tail), chain.strongest
        facts = list(map(self._atom, stops, chain.rel, stops[1:]))
        if head == tail:
            rule = Rule(Atom(_X, atom.relation, _X), (self._pattern(_INNER[0], chain.rel[0], _X),))
        else:
            inner, is_forward = _INNER[: len(facts) - 1], rel < self.graph.num_relations
            terms = [_X, *inner, _Y][:: 1 if is_forward else -1]
            body = list(map(self._pattern, terms, chain.rel, terms[1:]))
            if not is_forward:
                body, facts = body[::-1], facts[::-1]
            measures = self._measures[rel, chain.rel]
            weight = round(measures.std_confidence, 4)
            rule = Rule(Atom(_X, atom.relation, _Y), tuple(body), weight, True, measures)
        children = tuple(Proof(fact, "fact", 1.0) for fact in facts)
        return Proof(
            atom,
            "rule",
            chain.points,
            rule,
            children,
            groundings=chain.paths,
            attribution=not exact,
        )

    def _measure(self, queries: list[tuple[int, ...]], chains: list[list[_Evidence]]) -> None:
        keys = {(rel, c.rel) for (_, rel, _), own in zip(queries, chains, strict=True) for c in own}
        if new := sorted(key for key in keys if key not in self._measures):
            width = max(len(body) for _, body in new)
            rows = [[rel, *body, *[-1] * (width - len(body))] for rel, body in new]
            table = torch.tensor(rows, device="cpu")
            counted = chain_measures(self.neighbors.index, table[:, 0], table[:, 1:])
            self._measures.update(zip(new, counted, strict=True))

    def _reliability(self, key: Chain) -> float:
        """Doubts a rule of few cases, as a miner's weight does."""
        if (measures := self._measures[key]).support == 0:
            return 0.0
        confidence = measures.support / (measures.support / measures.std_confidence + DOUBT)
        return confidence * _TRUST_IN_AN_ATOM ** len(key[1])

    def _atom(self, source: int, rel: int, target: int) -> Atom:
        return self._pattern(self.graph.entity_names[source], rel, self.graph.entity_names[target])

    def _pattern(self, source: Term, rel: int, target: Term) -> Atom:
        inverted, relation = divmod(rel, self.graph.num_relations)
        head, tail = (target, source) if inverted else (source, target)
        return Atom(head, self.graph.relation_names[relation], tail)


def _chains(paths: Paths, answers: int) -> list[list[_Evidence]]:
    """The chains of each answer, by falling points."""
    groups: list[dict[tuple[int, ...], list[tuple[float, list[int]]]]] = [
        defaultdict(list) for _ in range(answers)
    ]
    columns = paths.answer, paths.entity.flip(1), paths.rel.flip(1), paths.points
    for answer, entities, relations, points in zip(*(c.tolist() for c in columns), strict=True):
        if chain := tuple(rel for rel in relations if rel >= 0):
            groups[answer][chain].append((points, entities[-len(chain) - 1 :]))
    found = []
    for group in groups:
        chains = []
        for rel, own in group.items():
            total = sum(points for points, _ in own)
            chains.append(_Evidence(rel, (max if total >= 0 else min)(own)[1], total, len(own)))
        found.append(sorted(chains, key=lambda chain: -chain.points))
    return found


def _possible_leaders(chains: list[_Evidence]) -> list[_Evidence]:
    rivals = [c for c in chains[1:_MAY_LEAD] if c.points > max(_REAL_SHARE * chains[0].points, 0)]
    return chains[:1] + rivals
