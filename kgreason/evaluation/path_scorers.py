"""Judges of how well a proof explains its atom. Any callable of the same form is one too."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import cast

import torch
from torch import Tensor

from kgreason.data import FactIndex, KnowledgeGraph, NamedTriple
from kgreason.datasets import PathScores
from kgreason.logic import Atom, Proof, Rule, Step, chain_between
from kgreason.ops import distinct_rows, group_rows, segment_sum
from kgreason.ops.chunks import split_by_rows

PathScorer = Callable[[Proof], float]
"""Maps a proof to S(p) in [0, 1]. The built-in ones are for proofs that are one path."""

_Directed = tuple[str, bool]
_Chain = tuple[_Directed, ...]

_BYTES_OF_A_WALK = 256


def proof_steps(proof: Proof) -> list[Step] | None:
    """The facts of `proof` as a path from its atom's head to its tail, if they are one."""
    leaves = [step for step in proof.walk() if not step.children]
    if any(leaf.kind != "fact" for leaf in leaves):
        return None
    return chain_between(*proof.atom.terms, [leaf.atom for leaf in leaves])


class PlantedRules:
    """1 if a path visits no entity twice and follows from the true chain `rules`, else 0."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._heads: dict[_Chain, set[_Directed]] = defaultdict(set)
        for rule in rules:
            for inverted, ends in enumerate((rule.head.terms, rule.head.terms[::-1])):
                if steps := chain_between(*ends, rule.body):
                    self._heads[_chain(steps)].add((rule.head.relation, bool(inverted)))
        self._implied = cache(self._derive)

    def __call__(self, proof: Proof) -> float:
        steps = proof_steps(proof)
        if not steps or len({proof.atom.head, *(step.to for step in steps)}) <= len(steps):
            return 0.0
        return float((proof.atom.relation, False) in self._implied(_chain(steps)))

    def _derive(self, chain: _Chain) -> set[_Directed]:
        """What `chain` implies, by one rule or by several in turn."""
        found = self._heads.get(chain, set()) | ({*chain} if len(chain) == 1 else set())
        for cut in range(1, len(chain)):
            for first in self._implied(chain[:cut]):
                for second in self._implied(chain[cut:]):
                    found |= self._heads.get((first, second), set())
        while new := {head for one in found for head in self._heads.get((one,), ())} - found:
            found |= new
        return found


class HeldOutPrecision:
    """The share of a path's rule's other predictions that are held-out facts.

    The rule is the path's sequence of relations. It is applied to the heads of the held-out facts
    of its relation; facts in the evidence and the proof's own atom do not count. A rule with no
    other prediction scores 0.

    Args:
        triples: `[n, 3]`, the held-out facts; by default the validation and test splits.
    """

    def __init__(self, graph: KnowledgeGraph, triples: Tensor | None = None) -> None:
        if triples is None:
            triples = torch.cat([graph.valid_triples, graph.test_triples])
        self._entities, self._relations = graph.entity_ids(), graph.relation_ids()
        self._evidence = FactIndex.from_graph(graph)
        self._held_out = FactIndex(
            distinct_rows(triples[graph.can_score(triples)]),
            graph.num_entities,
            graph.num_relations,
        )
        self._counts = cache(self._count)

    def __call__(self, proof: Proof) -> float:
        if proof.rule is not None and proof.tally is not None and not proof.rule.distinct:
            return self._of_one_atom(proof.rule, proof.atom)
        if not (steps := proof_steps(proof)):
            return 0.0
        head, relation, tail = cast(NamedTriple, proof.atom)
        rel, chain = self._relations[relation], _chain(steps)
        right, predicted = self._counts(rel, chain)
        own = self._held_out.triples.new_tensor([[self._entities[head], self._entities[tail]]])
        if self._is_asked(own[:, 0], rel):
            own = own[own[:, 0] != own[:, 1]]
            own_right, own_predicted = self._judge(own[:, 0], rel, own[:, 1])
            right, predicted = right - own_right, predicted - own_predicted
        return right / max(predicted, 1)

    def _of_one_atom(self, rule: Rule, atom: Atom) -> float:
        """The same for a rule of one atom about one variable, which the held-out facts bind."""
        side, (premise,), size = isinstance(rule.head.head, str), rule.body, len(self._relations)
        inverted, facts = premise.head != rule.head.terms[side], self._held_out.triples
        rel, end = self._relations[atom.relation], premise.terms[not inverted]
        asked = facts[facts[:, 1] == rel, 2 * side].unique()
        asked = asked[asked != self._entities[str(atom.terms[side])]]
        via = torch.full_like(asked, self._relations[premise.relation] + inverted * size)
        target = torch.full_like(asked, self._entities[end] if isinstance(end, str) else -1)
        asked = asked[self._evidence.span(asked, via, target).size > 0]
        answer = rule.head.terms[not side]
        tail = torch.full_like(asked, self._entities[answer]) if isinstance(answer, str) else asked
        right, predicted = self._judge(asked, rel + side * size, tail)
        return right / max(predicted, 1)

    def _is_asked(self, head: Tensor, rel: int) -> bool:
        return bool(self._held_out.span(head, torch.full_like(head, rel)).size)

    def _count(self, rel: int, chain: _Chain) -> tuple[int, int]:
        facts, right, predicted = self._held_out.triples, 0, 0
        asked = facts[facts[:, 1] == rel, 0].unique()
        for start, end in self._linked(asked, asked, chain):
            more_right, more_predicted = self._judge(start[start != end], rel, end[start != end])
            right, predicted = right + more_right, predicted + more_predicted
        return right, predicted

    def _linked(self, start: Tensor, here: Tensor, rest: _Chain) -> Iterator[tuple[Tensor, Tensor]]:
        """In chunks, each sorted `start` `[n]` with all that `rest` reaches from `here` `[n]`."""
        if not rest or len(start) == 0:
            yield start, here
            return
        relation, inverted = rest[0]
        step = torch.full_like(here, self._relations[relation] + inverted * len(self._relations))
        starts, own = start.unique_consecutive(return_inverse=True)
        walks = segment_sum(self._evidence.span(here, step).size, own, len(starts))
        for chunk in split_by_rows(walks, _BYTES_OF_A_WALK):
            rows = (own >= chunk[0]) & (own <= chunk[-1])
            row, reached = self._evidence.neighbors(here[rows], step[rows])
            first, _ = group_rows([origin := start[rows][row], reached])
            yield from self._linked(origin[first], reached[first], rest[1:])

    def _judge(self, head: Tensor, rel: int, tail: Tensor) -> tuple[int, int]:
        """How many of the pairs `head`, `tail` `[n]` are held out, and how many are new."""
        atoms = head, torch.full_like(head, rel), tail
        is_new = self._evidence.lookup(*atoms) < 0
        return int((is_new & (self._held_out.lookup(*atoms) >= 0)).sum()), int(is_new.sum())


class RatedPaths:
    """The ratings in WD15K's file. A path that it does not list gets its rule's, or else 0.

    Args:
        inverse: how the file spells a relation's inverse, with `{}` for the relation.
    """

    def __init__(self, ratings: PathScores, inverse: str = "{}_inv") -> None:
        self.ratings, self.inverse = ratings, inverse

    def __call__(self, proof: Proof) -> float:
        return self.ratings.score(*self._spelled(proof))

    def unlisted_share(self, proofs: Iterable[Proof]) -> float:
        """The share of `proofs` that score 0 for want of a rating."""
        return self.ratings.unlisted_share(map(self._spelled, proofs))

    def shares(self, proofs: Iterable[Proof]) -> dict[str, float]:
        """The shares of `proofs` that are rated as a "path", by their "rule", or are "unlisted"."""
        return self.ratings.shares(map(self._spelled, proofs))

    def _spelled(self, proof: Proof) -> tuple[NamedTriple, list[NamedTriple]]:
        here, triples = str(proof.atom.head), []
        for relation, inverted, to in proof_steps(proof) or []:
            name = self.inverse.format(relation) if inverted else relation
            triples.append((here, name, here := str(to)))
        return cast(NamedTriple, tuple(proof.atom)), triples


def _chain(steps: list[Step]) -> _Chain:
    return tuple((step.relation, step.inverted) for step in steps)
