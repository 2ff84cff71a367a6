"""What kinds of facts a graph has: learned from it, and corrected by its curator."""

import json
import tomllib
from collections.abc import Iterable
from typing import Any, Self

import torch
from pydantic import StrictBool
from torch import Tensor

from kgreason.data import KnowledgeGraph
from kgreason.discovery.roles import Roles
from kgreason.errors import InputError, unknown_name
from kgreason.ops import distinct_rows, find, find_all, segment_sum
from kgreason.utils import Options

# A relation has one value if it has this many queries for each fact: some facts are wrong.
_SINGLE = 0.9
# A relation does not take a type that fewer of its heads, or tails, have.
_STRAYS = 0.02

_LEGEND = """\
# Change what is wrong. Only your changes are kept; the rest is learned again as the graph grows.
#   one_tail: a head has at most one tail.    one_head: a tail has at most one head.
#   complete: the graph has every true fact of the relation.
#   heads, tails: the types that it takes. An entity needs one of them; [] takes any entity.
"""


class RelationSchema(Options):
    """What holds for one relation. In corrections, None leaves a field as it was learned."""

    one_tail: StrictBool | None = None
    one_head: StrictBool | None = None
    complete: StrictBool | None = None
    heads: list[str] | None = None
    tails: list[str] | None = None

    @property
    def stated(self) -> dict[str, bool | list[str]]:
        return self.model_dump(exclude_none=True)


class Schema(Options):
    """A whole schema, or the corrections to one. Both go by name.

    Attributes:
        types: those of each entity that has any.
    """

    relations: dict[str, RelationSchema] = {}  # noqa: RUF012
    types: dict[str, list[str]] = {}  # noqa: RUF012

    @classmethod
    def learn(
        cls, graph: KnowledgeGraph, roles: Roles, complete: Iterable[int], corrections: "Schema"
    ) -> Self:
        """The schema of `graph`, whose facts have these `roles`, and these relations `complete`."""
        has_types = "entity_type" in graph
        names, members, taken = (_given_types if has_types else _learned_types)(graph, roles)
        single = (roles.players >= _SINGLE * (roles.facts + 1)).tolist()
        takes, size, complete = _lists(taken, names), graph.num_relations, set(complete)
        relations = {
            name: RelationSchema(
                one_tail=single[rel],
                one_head=single[rel + size],
                complete=rel in complete,
                heads=takes.get(rel, []),
                tails=takes.get(rel + size, []),
            )
            for rel, name in enumerate(graph.relation_names)
        }
        types = {graph.entity_names[e]: kinds for e, kinds in _lists(members, names).items()}
        # A learned type is named after its largest role, which may be another one by now.
        renamed = {} if has_types else {names[role]: names[kind] for role, kind in taken.tolist()}
        learned = cls.model_construct(relations=relations, types=types)
        return learned.updated(corrections._with_types_named(renamed))

    def updated(self, corrections: "Schema") -> Self:
        relations = dict(self.relations)
        for name, own in corrections.relations.items():
            relations[name] = relations.get(name, own).model_copy(update=own.stated)
        return self.model_construct(relations=relations, types=self.types | corrections.types)

    def changes(self, text: str, entities: Iterable[str]) -> Self:
        """Where the TOML `text` differs from this schema of a graph with these `entities`."""
        try:
            edited = self.checked(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"the schema is not valid TOML: {error}") from None
        known = {kind for kinds in (self.types | edited.types).values() for kind in kinds}
        if strangers := edited.types.keys() - (entities := set(entities)):
            raise unknown_name("entity", min(strangers), entities)
        relations = {}
        for name, own in edited.relations.items():
            if name not in self.relations:
                raise unknown_name("relation", name, self.relations)
            old = self.relations[name].stated
            if new := {key: value for key, value in own.stated.items() if value != old[key]}:
                relations[name] = changed = RelationSchema.checked(new)
                if strangers := {*(changed.heads or ()), *(changed.tails or ())} - known:
                    raise unknown_name("type", min(strangers), known)
        types = {e: kinds for e, kinds in edited.types.items() if kinds != self.types.get(e, [])}
        return type(self)(relations=relations, types=types)

    def to_toml(self) -> str:
        def value(item: object) -> str:  # JSON's is TOML's, but for the delete character.
            return json.dumps(item, ensure_ascii=False).replace("\x7f", "\\u007f")

        lines = [_LEGEND]
        for name, own in self.relations.items():
            lines += [f"[relations.{value(name)}]"]
            lines += [*(f"{key} = {value(item)}" for key, item in own.stated.items()), ""]
        types = (f"{value(entity)} = {value(kinds)}" for entity, kinds in self.types.items())
        return "\n".join([*lines, "[types]", *types, ""])

    def _with_types_named(self, names: dict[str, str]) -> Self:
        def renamed(value: Any) -> Any:
            return [names.get(kind, kind) for kind in value] if isinstance(value, list) else value

        relations = {
            name: RelationSchema(**{key: renamed(value) for key, value in own.stated.items()})
            for name, own in self.relations.items()
        }
        types = {entity: renamed(kinds) for entity, kinds in self.types.items()}
        return type(self)(relations=relations, types=types)


class Constraints:
    """A whole `schema` in the ids of `graph`.

    Args:
        stated: keep only the constraints that these corrections have a part in.

    Attributes:
        single, complete: `[2R]`, by directed relation.
    """

    def __init__(self, graph: KnowledgeGraph, schema: Schema, stated: Schema | None = None) -> None:
        def field(source: Schema, forward: str, backward: str) -> list:
            own = [source.relations.get(name, RelationSchema()) for name in graph.relation_names]
            return [getattr(one, name) for name in (forward, backward) for one in own]

        def mask(values: Iterable[object]) -> Tensor:
            return torch.tensor(list(map(bool, values)), dtype=torch.bool, device=graph.device)

        def pairs(lists: Iterable[list[str]]) -> Tensor:
            found = [(i, ids.setdefault(k, len(ids))) for i, own in enumerate(lists) for k in own]
            return graph.edge_index.new_tensor(sorted(found)).view(-1, 2).T.contiguous()

        ids: dict[str, int] = {}
        binding = stated or schema
        self.single = mask(field(binding, "one_tail", "one_head"))
        self.complete = mask(field(binding, "complete", "complete"))
        self._binds = mask(field(binding, "heads", "tails"))
        self._is_bound = mask(map(binding.types.get, graph.entity_names))
        self._members = pairs(schema.types.get(name, []) for name in graph.entity_names)
        role, kind = pairs(takes := field(schema, "heads", "tails"))
        self._taken = (kind * len(takes) + role).sort().values
        # A type that no entity has any more bars nobody.
        self._is_choosy = (
            role[torch.isin(kind, self._members[1])].bincount(minlength=len(takes)) > 0
        )

    def misfits(self, entity: Tensor, role: Tensor) -> Tensor:
        """`[n]`: whether each `entity` `[n]` has types, but none that its `role` `[n]` takes."""
        row, member = find_all(self._members[0], entity.contiguous())
        fits = find(self._taken, self._members[1, member] * len(self.single) + role[row]) >= 0
        has_types, fits = (part.bincount(minlength=len(role)) > 0 for part in (row, row[fits]))
        binds = self._is_choosy[role] & (self._binds[role] | self._is_bound[entity])
        return binds & has_types & ~fits


def _given_types(graph: KnowledgeGraph, roles: Roles) -> tuple[list[str], Tensor, Tensor]:
    """The types' names, the entities with their types `[n, 2]`, and the roles' `[m, 2]`."""
    kind, typed = graph.entity_type[roles.entity], (graph.entity_type >= 0).nonzero()[:, 0]
    taken, count = torch.stack([roles.role, kind], dim=1)[kind >= 0].unique(
        dim=0, return_counts=True
    )
    common = count >= _STRAYS * segment_sum(count, taken[:, 0], roles.size)[taken[:, 0]]
    return graph.type_names, torch.stack([typed, graph.entity_type[typed]], dim=1), taken[common]


def _learned_types(graph: KnowledgeGraph, roles: Roles) -> tuple[list[str], Tensor, Tensor]:
    """As `_given_types`. From the largest down, a role is a new type, unless half its players
    have one already. An entity has the type of each of its roles."""
    order = roles.players.argsort(descending=True, stable=True)
    kind, founders = torch.arange(roles.size, device=order.device), order[:1]
    for role in order[1:, None]:
        shared, best = roles.together(founders, role).max(dim=0)
        if 2 * shared >= roles.players[role]:
            kind[role] = founders[best]
        else:
            founders = torch.cat([founders, role])
    names = [f"{end} of {name}" for end in ("head", "tail") for name in graph.relation_names]
    members = distinct_rows(torch.stack([roles.entity, kind[roles.role]], dim=1))
    return names, members, torch.stack([order, kind[order]], dim=1)


def _lists(pairs: Tensor, names: list[str]) -> dict[int, list[str]]:
    """The names of the second column of `pairs` `[n, 2]`, by the first."""
    lists: dict[int, list[str]] = {}
    for owner, kind in pairs.tolist():
        lists.setdefault(owner, []).append(names[kind])
    return lists
