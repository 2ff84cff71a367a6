"""The schema that a graph shows, with its curator's corrections, in the graph's ids."""

from collections.abc import Iterable

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph
from kgreason.discovery.roles import Roles
from kgreason.discovery.schema import RelationSchema, Schema
from kgreason.ops import distinct_rows, find, find_all, segment_sum

# A relation has one value if it has this many queries for each fact: some facts are wrong.
_SINGLE = 0.9
# A relation does not take a type that fewer of its heads, or tails, have.
_STRAYS = 0.02


class LearnedSchema:
    """The schema of `graph`, whose facts have these `roles`, and these relations `complete`.

    The entities' types stay in tensors, since only `by_name` needs a list for each entity.

    Attributes:
        outline: a schema with every relation, and with the types of corrected entities alone.
        members: `[n, 2]`, each entity with each type that the graph gives it, by entity.
    """

    def __init__(
        self, graph: KnowledgeGraph, roles: Roles, complete: Iterable[int], corrections: Schema
    ) -> None:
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
        # A learned type is named after its largest role, which may be another one by now.
        renamed = {} if has_types else {names[role]: names[kind] for role, kind in taken.tolist()}
        self.graph, self.type_names, self.members = graph, names, members
        self.outline = Schema(relations=relations).updated(corrections.with_types_named(renamed))

    def by_name(self) -> Schema:
        """The whole schema."""
        entities, lists = self.graph.entity_names, _lists(self.members, self.type_names)
        types = {entities[entity]: kinds for entity, kinds in lists.items()}
        return self.outline.model_copy(update={"types": types | self.outline.types})


class Constraints:
    """What a `learned` schema asks of a fact.

    Args:
        stated: keep only the constraints that these corrections have a part in.

    Attributes:
        single, complete: `[2R]`, by directed relation.
    """

    def __init__(self, learned: LearnedSchema, stated: Schema | None = None) -> None:
        graph, outline = learned.graph, learned.outline
        ids = {name: number for number, name in enumerate(learned.type_names)}

        def field(source: Schema, forward: str, backward: str) -> list:
            own = [source.relations.get(name, RelationSchema()) for name in graph.relation_names]
            return [getattr(one, name) for name in (forward, backward) for one in own]

        def mask(values: Iterable[object]) -> Tensor:
            return torch.tensor(list(map(bool, values)), dtype=torch.bool, device=graph.device)

        def pairs(lists: Iterable[tuple[int, list[str]]]) -> Tensor:
            found = [(owner, ids.setdefault(k, len(ids))) for owner, own in lists for k in own]
            return graph.edge_index.new_tensor(found).view(-1, 2)

        binding = stated or outline
        self.single = mask(field(binding, "one_tail", "one_head"))
        self.complete = mask(field(binding, "complete", "complete"))
        self._binds = mask(field(binding, "heads", "tails"))

        entities = graph.entity_ids() if outline.types else {}
        retyped = {entities[name]: own for name, own in outline.types.items() if name in entities}
        is_retyped = self.single.new_zeros(graph.num_entities)
        is_retyped[list(retyped)] = True
        self._is_bound = is_retyped | (stated is None)
        members = learned.members[~is_retyped[learned.members[:, 0]]]
        self._members = distinct_rows(torch.cat([members, pairs(retyped.items())])).T.contiguous()

        role, kind = pairs(enumerate(field(outline, "heads", "tails"))).unbind(1)
        self._taken = (kind * len(self.single) + role).sort().values
        # A type that no entity has any more bars nobody.
        is_in_use = self._members[1].bincount(minlength=len(ids)) > 0
        self._is_choosy = role[is_in_use[kind]].bincount(minlength=len(self.single)) > 0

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
