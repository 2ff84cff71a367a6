"""Rules of a few plain shapes as columns of integers, so that there can be millions."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgreason.data.graph import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.logic import Atom, Rule, Term, Variable, chain_between
from kgreason.ops import group_rows

MAX_CHAIN = 5
FREE = -1
SELF = -2

_X, _Y, *_INNER = map(Variable, "XYABCD")


class RuleBank(NamedTuple):
    """`n` rules. Relations are directed: `r + R` is `r` with its two terms swapped.

    | Shape | `answer` | `end` |
    |---|---|---|
    | `q(X,Y) :- r(X,A), …, s(D,Y)`, over distinct entities | `FREE` | `FREE` |
    | `q(X,c) :- r(X,d)` | `c` | `d` |
    | `q(X,c) :- r(X,A)` | `c` | `FREE` |
    | `q(X,X) :- r(X,A)` | `SELF` | `FREE` |

    Attributes:
        head, answer, end: `[n]`. The head of a chain or of a loop is never inverted.
        body: `[n, MAX_CHAIN]`, the relations from `X` on, padded with −1.
        sides: `[n, 2]`, whether the rule serves queries for `head`, and for its inverse.
        support: `[n]`, about how many facts follow from it.
        confidence: `[n]`, about the share of its conclusions that are facts.
    """

    head: Tensor
    body: Tensor
    answer: Tensor
    end: Tensor
    sides: Tensor
    support: Tensor
    confidence: Tensor

    @classmethod
    def on_all_sides(
        cls,
        head: Tensor,
        body: Tensor,
        answer: Tensor,
        end: Tensor,
        support: Tensor,
        confidence: Tensor,
    ) -> Self:
        """The rules with these columns, each for both directions of query where it can be."""
        # From its constant, a dangling atom would propose every entity that has the relation.
        sides = torch.stack([head >= 0, (answer < 0) | (end >= 0)], dim=1)
        return cls(head, body, answer, end, sides, support, confidence)

    @property
    def size(self) -> int:
        return len(self.head)

    def __str__(self) -> str:
        digest = hashlib.sha256(b"".join(column.cpu().numpy().tobytes() for column in self))
        return f"{self.size} rules ({digest.hexdigest()[:16]})"

    def check(self, graph: KnowledgeGraph) -> None:
        """Raises `InputError` unless all ids are of `graph`; compiled loops do not check them."""
        directed, entities = 2 * graph.num_relations, graph.num_entities
        ranges = (self.head, 0, directed), (self.body, -1, directed), (self.body[:, 0], 0, directed)
        for ids, low, high in (*ranges, (self.answer, SELF, entities), (self.end, FREE, entities)):
            if ((ids < low) | (ids >= high)).any():
                raise InputError("these rules have ids that the graph lacks")

    def select(self, rows: Tensor) -> Self:
        return type(self)(*(column[rows] for column in self))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(column.to(device) for column in self))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rules of all `parts`; of a rule that is in several, the first."""
        bank = cls(*map(torch.cat, zip(*parts, strict=True)))
        columns = bank.head, *(bank.body + 1).unbind(1), bank.answer - SELF, bank.end - FREE
        return bank.select(group_rows(columns)[0].sort().values)

    def renumbered(self, entity: Tensor) -> Self:
        """With the new ids `entity` `[entities]`. A rule whose constant has −1 serves no query."""
        old = torch.stack([self.answer, self.end])
        new = torch.where(old >= 0, entity[old.clamp(min=0)], old)
        lost = ((old >= 0) & (new < 0)).any(dim=0)
        answer, end = new.masked_fill(lost, 0)
        return self._replace(answer=answer, end=end, sides=self.sides & ~lost[:, None])

    def named(self, graph: KnowledgeGraph) -> list[Rule]:
        relations, entities = graph.relation_names, graph.entity_names

        def atom(source: Term, rel: int, target: Term) -> Atom:
            if rel < len(relations):
                return Atom(source, relations[rel], target)
            return Atom(target, relations[rel - len(relations)], source)

        def rule(head: int, body: list[int], answer: int, end: int, confidence: float) -> Rule:
            if answer == FREE:
                path = [rel for rel in body if rel >= 0]
                stops = [_X, *_INNER[: len(path) - 1], _Y]
                atoms = tuple(map(atom, stops, path, stops[1:]))
                return Rule(atom(_X, head, _Y), atoms, confidence, distinct=True)
            own = _X if head < len(relations) else _Y
            conclusion = atom(own, head, own if answer == SELF else entities[answer])
            premise = atom(own, body[0], entities[end] if end >= 0 else _INNER[0])
            return Rule(conclusion, (premise,), confidence)

        columns = *self[:4], self.confidence.double().round(decimals=4)
        return list(map(rule, *(column.tolist() for column in columns)))

    @classmethod
    def from_rules(cls, rules: Sequence[Rule], graph: KnowledgeGraph) -> tuple[Self, list[Rule]]:
        """The bank of `rules`, whose names are all in `graph`, and those that have other shapes.

        Support and confidence are 0 until `kgreason.mining.measured` counts them.
        """
        relations, entities = graph.relation_ids(), graph.entity_ids()
        rows = [_row(rule, relations, entities) for rule in rules]
        table = graph.edge_index.new_tensor([row for row in rows if row]).view(-1, MAX_CHAIN + 3)
        head, answer, end = table[:, :3].T.contiguous()
        others = [rule for rule, row in zip(rules, rows, strict=True) if not row]
        bank = cls.on_all_sides(head, table[:, 3:], answer, end, head * 0, head * 0.0)
        return cls.join([bank]), others


def reversed_chains(body: Tensor, num_relations: int) -> Tensor:
    """The chains `body` `[n, k]`, which are padded with −1, as read from their other end."""
    place = (body >= 0).sum(dim=1, keepdim=True) - torch.ones_like(body).cumsum(dim=1)
    inverted = (body.gather(1, place.clamp(min=0)) + num_relations) % (2 * num_relations)
    return inverted.masked_fill(place < 0, -1)


def _row(rule: Rule, relations: Mapping[str, int], entities: Mapping[str, int]) -> list[int]:
    """The head, answer, end and body; empty if the rule has none of the shapes."""

    def row(head: int, answer: int, end: int, *body: int) -> list[int]:
        return [head, answer, end, *body, *[-1] * (MAX_CHAIN - len(body))]

    def seen_from(own: Term, atom: Atom) -> tuple[int, Term]:
        inverted = atom.head != own
        return relations[atom.relation] + inverted * len(relations), atom.terms[not inverted]

    if rule.distinct:
        steps = chain_between(*rule.head.terms, rule.body) or []
        if rule.constants or not 0 < len(steps) == len(rule.terms) - 1 <= MAX_CHAIN:
            return []
        path = (relations[step.relation] + step.inverted * len(relations) for step in steps)
        return row(relations[rule.head.relation], FREE, FREE, *path)
    variables = {term for term in rule.head.terms if isinstance(term, Variable)}
    if len(rule.body) != 1 or len(variables) != 1:
        return []
    (own,) = variables
    (head, answer), (rel, end) = seen_from(own, rule.head), seen_from(own, rule.body[0])
    if rule.body[0].terms.count(own) != 1 or (answer == own and isinstance(end, str)):
        return []
    answer_id = entities[answer] if isinstance(answer, str) else SELF
    return row(head, answer_id, entities[end] if isinstance(end, str) else FREE, rel)
