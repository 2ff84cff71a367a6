"""Rules of a few plain shapes as columns of integers, so that there can be millions."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kgreason.data.graph import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.logic import Atom, Rule, Term, Variable
from kgreason.logic.chain import body_path
from kgreason.ops import group_rows
from kgreason.ops.forest import built_in_chunks
from kgreason.ops.prefix_tree import FREE, OTHER, SELF, PrefixTree

MAX_CHAIN = 5

_X, _Y, *_INNER = map(Variable, "XYABCDE")


class _Columns(NamedTuple):
    head: Tensor
    body: Tensor
    answer: Tensor
    end: Tensor
    sides: Tensor
    support: Tensor
    confidence: Tensor
    pca_confidence: Tensor


class RuleBank(_Columns):
    """`n` rules. Relations are directed: `r + R` is `r` with its two terms swapped.

    Each body is a path from `X`. Its entities are distinct, unless it has one atom and its `end` is
    an entity, `SELF` or `FREE`. With `SELF` as the `answer`, a rule concludes `q(X,X)`.

    | Shape | `answer` | `end` |
    |---|---|---|
    | A chain, `q(X,Y) :- r(X,A), …, s(D,Y)`, always over distinct entities | `FREE` | `FREE` |
    | `q(X,c) :- r(X,A), …, s(D,d)` | `c` | `d` |
    | `q(X,c) :- r(X,A), …, s(D,E)` | `c` | `OTHER` |
    | `q(X,c) :- r(X,A)`, where `A` may be `X` or `c` | `c` | `FREE` |
    | `q(X,c) :- r(X,X)` | `c` | `SELF` |

    Attributes:
        head, answer, end: `[n]`. The head of a chain or of a loop is never inverted.
        body: `[n, MAX_CHAIN]`, the relations from `X` on, padded with −1.
        sides: `[n, 2]`, whether the rule serves queries for `head`, and for its inverse.
        support: `[n]`, about how many facts follow from it.
        confidence: `[n]`, about the share of its conclusions that are facts.
        pca_confidence: `[n]`, the same among the entities that have the head's relation, or 0 where
            that was not counted, which is the default.
    """

    def __new__(cls, *columns: Tensor, **named: Tensor) -> Self:
        named |= dict(zip(cls._fields, columns, strict=False))
        return super().__new__(cls, **{"pca_confidence": named["confidence"] * 0} | named)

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

    @property
    def distinct(self) -> Tensor:
        """`[n]`: whether different terms bind different entities."""
        return (self.answer == FREE) | (self.end == OTHER) | (self.body[:, 1:] >= 0).any(dim=1)

    def __str__(self) -> str:
        digest = hashlib.sha256(b"".join(column.cpu().numpy().tobytes() for column in self))
        return f"{self.size} rules ({digest.hexdigest()[:16]})"

    def check(self, graph: KnowledgeGraph) -> None:
        """Raises `InputError` unless all ids are of `graph`; compiled loops do not check them."""
        directed, entities = 2 * graph.num_relations, graph.num_entities
        ranges = (self.head, 0, directed), (self.body, -1, directed), (self.body[:, 0], 0, directed)
        for ids, low, high in (*ranges, (self.answer, SELF, entities), (self.end, OTHER, entities)):
            if ((ids < low) | (ids >= high)).any():
                raise InputError("these rules have ids that the graph lacks")

    def select(self, rows: Tensor) -> Self:
        return type(self)(*(column[rows] for column in self))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(column.to(device) for column in self))

    @classmethod
    def cat(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rules of all `parts`; of a rule that is in several, the first."""
        table = cls.cat(parts)
        return table.select(table._groups()[0].sort().values)

    def among(self, others: Self) -> Tensor:
        """`[n]`: whether each rule is one of `others`."""
        first, group = self.cat([others, self])._groups()
        return first[group[others.size :]] < others.size

    def _groups(self) -> tuple[Tensor, Tensor]:
        body = (self.body + 1).unbind(1)
        return group_rows([self.head, *body, self.answer - SELF, self.end - OTHER])

    def renumbered(self, entity: Tensor) -> Self:
        """With the new ids `entity` `[entities]`. A rule whose constant has −1 serves no query."""
        old = torch.stack([self.answer, self.end])
        new = torch.where(old >= 0, entity[old.clamp(min=0)], old)
        lost = ((old >= 0) & (new < 0)).any(dim=0)
        answer, end = new.masked_fill(lost, 0)
        return self._replace(answer=answer, end=end, sides=self.sides & ~lost[:, None])

    def prefix_tree(self, num_relations: int, key: Tensor | None = None) -> PrefixTree:
        """The rules on each side that they serve, as the uses `2 * rule + side`.

        Args:
            key: `[n, 2]`, by rule and side; by default the keys that `ops.counting` looks for.
        """
        if key is None:
            directed, constant = 2 * num_relations, self.answer.clamp(min=FREE) + 1
            backwards = (self.head + num_relations) % directed + constant * directed
            key = torch.stack([self.head, backwards], dim=1)
        use, keys = self.sides.flatten().nonzero()[:, 0], key[self.sides]
        return built_in_chunks(keys, lambda rows: self._tree(use[rows], keys[rows], num_relations))

    def _tree(self, use: Tensor, key: Tensor, num_relations: int) -> PrefixTree:
        """Of the uses `use` `[m]`, which serve the queries `key` `[m]`."""
        rules = self.select(use // 2)
        body, answer, end, distinct = *rules[1:4], rules.distinct
        from_end = (use % 2 == 1) & (answer != SELF)
        from_constant = from_end & (answer >= 0)
        body[from_end] = reversed_chains(body[from_end], num_relations)
        return PrefixTree.build(
            key,
            body,
            distinct,
            start=end.where(from_constant, FREE),
            avoid=answer.clamp(min=FREE).where(from_constant | (distinct & (answer != end)), FREE),
            use=use,
            end=end.masked_fill(from_constant | (end == OTHER), FREE),
            answer=answer.masked_fill(from_constant, FREE),
        )

    def named(self, graph: KnowledgeGraph) -> list[Rule]:
        relations, entities = graph.relation_names, graph.entity_names

        def atom(source: Term, rel: int, target: Term) -> Atom:
            if rel < len(relations):
                return Atom(source, relations[rel], target)
            return Atom(target, relations[rel - len(relations)], source)

        def rule(
            head: int, body: list[int], answer: int, end: int, confidence: float, distinct: bool
        ) -> Rule:
            path, own = [rel for rel in body if rel >= 0], _X if head < len(relations) else _Y
            stops: list[Term] = [own, *_INNER[: len(path)]]
            other = _Y if answer == FREE else own if answer == SELF else entities[answer]
            if answer == FREE or end not in (FREE, OTHER):
                stops[-1] = _Y if answer == FREE else own if end == SELF else entities[end]
            atoms = tuple(map(atom, stops, path, stops[1:]))
            return Rule(atom(own, head, other), atoms, confidence, distinct)

        columns = *self[:4], self.confidence.double().round(decimals=4), self.distinct
        return list(map(rule, *(column.tolist() for column in columns)))

    @classmethod
    def from_rules(cls, rules: Sequence[Rule], graph: KnowledgeGraph) -> tuple[Self, list[Rule]]:
        """The table of `rules`, whose names are all in `graph`, and those that have other shapes.

        Support and confidence are 0 until `kgreason.mining.measured` counts them.
        """
        table, fits = cls.encode(rules, graph)
        return cls.join([table]), [rule for rule, own in zip(rules, fits, strict=True) if not own]

    @classmethod
    def encode(cls, rules: Sequence[Rule], graph: KnowledgeGraph) -> tuple[Self, list[bool]]:
        """A row for each of `rules` that has one of the shapes, and whether each has."""
        relations, entities = graph.relation_ids(), graph.entity_ids()
        rows = [_row(rule, relations, entities) for rule in rules]
        table = graph.edge_index.new_tensor([row for row in rows if row]).view(-1, MAX_CHAIN + 3)
        head, answer, end = table[:, :3].T.contiguous()
        columns = head, table[:, 3:], answer, end, head * 0, head * 0.0
        return cls.on_all_sides(*columns), list(map(bool, rows))


def reversed_chains(body: Tensor, num_relations: int) -> Tensor:
    """The chains `body` `[n, k]`, which are padded with −1, as read from their other end."""
    place = (body >= 0).sum(dim=1, keepdim=True) - torch.ones_like(body).cumsum(dim=1)
    inverted = (body.gather(1, place.clamp(min=0)) + num_relations) % (2 * num_relations)
    return inverted.masked_fill(place < 0, -1)


def _row(rule: Rule, relations: Mapping[str, int], entities: Mapping[str, int]) -> list[int]:
    """The head, answer, end and body; empty if the rule has none of the shapes."""
    own, steps = body_path(rule)
    if not 0 < len(steps) <= MAX_CHAIN:
        return []
    inverted, (*inner, last) = rule.head.head != own, (step.to for step in steps)
    other = rule.head.terms[not inverted]
    is_chain = isinstance(other, Variable) and other != own
    in_order = len(set(inner) - {own, last, other, *rule.constants}) == len(inner)
    if not in_order or (is_chain and last != other) or (inner and last == own):
        return []
    if (is_chain or inner) and not rule.distinct:
        return []

    def code(term: Term, otherwise: int) -> int:
        return entities[term] if isinstance(term, str) else SELF if term == own else otherwise

    body = [relations[step.relation] + step.inverted * len(relations) for step in steps]
    end = code(last, OTHER if rule.distinct and not is_chain else FREE)
    head = relations[rule.head.relation] + inverted * len(relations)
    return [head, code(other, FREE), end, *body, *[-1] * (MAX_CHAIN - len(body))]
