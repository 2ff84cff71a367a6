"""A graph with facts put in or taken out, in which every entity and relation keeps its id."""

import logging
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, count
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kgreason.data.encoding import NamedTriple
from kgreason.data.graph import KnowledgeGraph, report_disputed
from kgreason.data.triples import is_among
from kgreason.data.type_filter import TypeFilter
from kgreason.errors import InputError, unknown_name
from kgreason.ops import ragged_range

logger = logging.getLogger(__name__)

Place = Literal["evidence", "valid", "test", "false", "test_false"]

_TRUTH = {"evidence": True, "valid": True, "test": True, "false": False}


class _Lookup:
    """Finds the names and facts of `graph` with no scan. Each table is made at its first use."""

    def __init__(self, graph: KnowledgeGraph) -> None:
        self.graph = graph
        self._found: dict[str, int | None] = {}

    def entity(self, name: str) -> int | None:
        if name not in self._found:
            names, order = self._by_name
            place = bisect_left(order, name, key=names.__getitem__)
            is_there = place < len(order) and names[order[place]] == name
            self._found[name] = order[place] if is_there else None
        return self._found[name]

    @cached_property
    def relations(self) -> dict[str, int]:
        return dict(zip(self.graph.relation_names + self.graph.unseen_relations, count()))

    @cached_property
    def folded(self) -> set[str]:
        return set(map(str.casefold, chain(self.graph.entity_names, self.graph.labels.values())))

    def places(self, facts: Iterable[NamedTriple]) -> dict[NamedTriple, Place]:
        coded = (
            (x, (self.entity(x[0]), self.relations.get(x[1]), self.entity(x[2]))) for x in facts
        )
        ids = {fact: own for fact, own in coded if None not in own}
        found: dict[NamedTriple, Place] = {}
        asked = np.array(list(ids.values())).reshape(-1, 3)
        heads = np.unique(asked[:, 0])
        for place, columns, order in self._by_head if ids else ():
            start = torch.from_numpy(columns[0].searchsorted(heads, "left", order))
            end = torch.from_numpy(columns[0].searchsorted(heads, "right", order))
            rows = order[ragged_range(start, end - start)[1].numpy()]
            near = np.stack([column[rows] for column in columns], axis=1)
            is_there = is_among(torch.from_numpy(asked), torch.from_numpy(near))
            found |= dict.fromkeys(compress(ids, is_there.tolist()), place)
        return found

    @cached_property
    def _by_name(self) -> tuple[list[str], list[int]]:
        """Most graphs have their names in order, and then this is far cheaper than a dictionary."""
        names = self.graph.entity_names + self.graph.unseen_entities
        return names, sorted(range(len(names)), key=names.__getitem__)

    @cached_property
    def _by_head(self) -> list[tuple[Place, list[np.ndarray], np.ndarray]]:
        """For each list of facts: its place, its three columns, and the order of its heads."""
        graph, lists = self.graph, list[tuple[Any, Iterable[Tensor]]]()
        lists.append(("evidence", (graph.edge_index[0], graph.edge_type, graph.edge_index[1])))
        for key, triples in graph.apart().items():
            place = key.removesuffix("_triples")
            lists.append(("evidence" if place in graph.borrowed_splits else place, triples.T))
        arrays = [(place, [x.cpu().numpy() for x in columns]) for place, columns in lists]
        # NumPy's stable sort takes one pass over heads that are in order, as most are.
        return [(place, x, x[0].argsort(kind="stable")) for place, x in arrays if len(x[0])]


@dataclass(frozen=True, eq=False)
class EditedGraph:
    """A graph, and beside it the edits. An edit costs the same however large the graph is.

    Facts that `hold_out` took count as evidence. Each edit gives a new object.

    Attributes:
        moved: where each edited fact is now, or None if it is nowhere.
        entities: the new ones, which take the next ids in this order.
        labels, types: those that are new or changed.
        signatures: further pairs of a directed relation and a type that it takes.
    """

    _base: _Lookup
    moved: Mapping[NamedTriple, Place | None] = field(default_factory=dict)
    entities: Mapping[str, None] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    signatures: Sequence[tuple[int, str]] = ()

    @classmethod
    def of(cls, graph: KnowledgeGraph) -> Self:
        """`graph` with no edits yet."""
        return cls(_Lookup(graph))

    @classmethod
    def from_json(cls, graph: KnowledgeGraph, edits: Mapping[str, Any]) -> Self:
        moved = {(head, relation, tail): place for head, relation, tail, place in edits["moved"]}
        entities = dict.fromkeys(edits["entities"])
        rest = dict(edits["labels"]), dict(edits["types"]), edits["signatures"]
        return cls(_Lookup(graph), moved, entities, *rest)

    def to_json(self) -> dict[str, Any]:
        """The edits alone."""
        return {
            "moved": [[*fact, place] for fact, place in self.moved.items()],
            "entities": list(self.entities),
            "labels": self.labels,
            "types": self.types,
            "signatures": self.signatures,
        }

    @cached_property
    def graph(self) -> KnowledgeGraph:
        """The result. Making it copies the edges."""
        base = self._base.graph.with_borrowed_facts()
        if self.labels:
            base = base.replace(labels=base.labels | dict(self.labels))
        if self.entities:
            base = _with_entities(base, list(self.entities))
        if self.types:
            typed = base.with_types(base.types_by_name() | dict(self.types))
            base = TypeFilter.carry_over(base, typed)
        if self.signatures:
            base = TypeFilter.allowing(base, self.signatures)
        if not self.moved:
            return base
        added, false, test_false = (
            [fact for fact, own in self.moved.items() if own == place]
            for place in ("evidence", "false", "test_false")
        )
        _, triples = base.encode(added)
        if not base.can_score(triples).all():
            raise InputError("an added fact has a name that the graph lacks")
        graph = shrink(base, self.moved).with_triples(triples)
        graph = graph.with_false_facts(false).with_false_facts(test_false, test=True)
        return TypeFilter.carry_over(base, graph)

    @property
    def num_entities(self) -> int:
        return self._base.graph.num_entities + len(self.entities)

    @property
    def is_empty(self) -> bool:
        return len(self.moved) >= self._base.graph.num_edges and self.graph.num_edges == 0

    @property
    def has_labels(self) -> bool:
        return bool(self.labels or self._base.graph.labels)

    @property
    def has_types(self) -> bool:
        return bool(self.types) or "entity_type" in self._base.graph

    def names(self) -> Iterator[str]:
        """Those of the entities, unseen ones included, and of the relations."""
        graph = self.graph
        yield from chain(graph.entity_names, graph.unseen_entities, graph.relation_names)

    def has_name(self, kind: str, name: str) -> bool:
        """Whether an "entity" or a "relation" has this `name`."""
        if kind == "relation":
            return name in self._base.relations
        return name in self.entities or self._base.entity(name) is not None

    def resembles(self, text: str) -> bool:
        """False if no entity and no label is spelled as `text`, in whichever letter case."""
        return text.casefold() in self._base.folded or text.casefold() in self._folded

    def label_of(self, name: str) -> str | None:
        return self.labels.get(name, self._base.graph.labels.get(name))

    def type_of(self, name: str) -> str | None:
        graph = self._base.graph
        if name in self.types or "entity_type" not in graph or not self._is_in_base(name):
            return self.types.get(name)
        kind = int(graph.entity_type[self._base.entity(name)])
        return graph.type_names[kind] if kind >= 0 else None

    def places(self, facts: Collection[NamedTriple]) -> dict[NamedTriple, Place]:
        """Where those of `facts` are that the graph has."""
        found = self._base.places(fact for fact in facts if fact not in self.moved)
        return {x: place for x in facts if (place := self.moved.get(x, found.get(x)))}

    def outside(self, place: Place, facts: Collection[NamedTriple]) -> list[NamedTriple]:
        """Those of `facts` that are not in `place`, sorted and with no repeats."""
        places = self.places(facts)
        return sorted({fact for fact in facts if places.get(fact) != place})

    def truths(self, facts: Collection[NamedTriple]) -> dict[NamedTriple, bool]:
        """Those of `facts` that are in a split or known to be false, and whether each is true."""
        return {x: _TRUTH[place] for x, place in self.places(facts).items() if place in _TRUTH}

    def with_true(self, facts: Collection[NamedTriple]) -> Self:
        """With `facts` in the evidence. A new relation is an error: no model could use it."""
        relations = self._base.graph.relation_names
        if strange := {relation for _, relation, _ in facts}.difference(relations):
            raise unknown_name("relation", min(strange), relations)
        places = self.places(facts)
        if overruled := sum(place in ("false", "test_false") for place in places.values()):
            logger.warning(
                "%d of the new facts were known to be false, and now are true", overruled
            )
        new = sorted({end for fact in facts for end in fact[::2] if not self._is_in_base(end)})
        grown = replace(self, entities={**self.entities, **dict.fromkeys(new)})
        return grown._move((x for x in facts if places.get(x) != "evidence"), "evidence")

    def with_false(self, facts: Collection[NamedTriple], *, test: bool = False) -> Self:
        """As `KnowledgeGraph.with_false_facts`."""
        places, stands = self.places(facts), ("evidence", "valid", "false") if test else ()
        false = {fact for fact in facts if places.get(fact) not in stands}
        report_disputed(sorted(x for x in false if _TRUTH.get(places.get(x, ""))))
        return self._move(false, "test_false" if test else "false")

    def without(self, facts: Iterable[NamedTriple]) -> Self:
        """With `facts` neither true nor false."""
        return self._move(facts, None)

    def annotated(self, labels: Mapping[str, str], types: Mapping[str, str]) -> Self:
        """With these `labels` and `types`, in place of any that the same names have."""
        labels = {name: text for name, text in labels.items() if text != self.label_of(name)}
        return replace(self, labels={**self.labels, **labels}, types={**self.types, **types})

    def _move(self, facts: Iterable[NamedTriple], place: Place | None) -> Self:
        return replace(self, moved={**self.moved, **dict.fromkeys(sorted(facts), place)})

    def _is_in_base(self, entity: str) -> bool:
        """Whether the evidence had `entity` before any edit."""
        found = self._base.entity(entity)
        return found is not None and found < self._base.graph.num_entities

    @cached_property
    def _folded(self) -> set[str]:
        return set(map(str.casefold, chain(self.entities, self.labels.values())))


def shrink(graph: KnowledgeGraph, facts: Collection[NamedTriple]) -> KnowledgeGraph:
    """`graph` with `facts` neither true nor false. Every entity and relation keeps its id."""
    return graph.without_triples(graph.encode(facts)[1])


def _with_entities(graph: KnowledgeGraph, names: list[str]) -> KnowledgeGraph:
    """`graph` with `names` as its next entities. Each is new, or was unseen."""
    size, unseen = graph.num_entities, graph.unseen_entities
    ids = dict(zip(dict.fromkeys(names + unseen), count(size)))
    later = graph.edge_index.new_tensor([ids[name] for name in unseen])
    grown = graph.replace(
        entity_names=graph.entity_names + names,
        unseen_entities=list(ids)[len(names) :],
        num_nodes=size + len(names),
        **graph.triples_apart(torch.cat([torch.arange(size, device=graph.device), later])),
    )
    if "entity_type" in graph:
        grown.entity_type = pad(graph.entity_type, (0, len(names)), value=-1)
    return grown
