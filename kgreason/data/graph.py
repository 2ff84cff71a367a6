"""A knowledge graph that keeps its names, and its held-out facts apart from its edges."""

import copy
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage

from kgreason.data.encoding import NamedTriple, encode_facts
from kgreason.data.storage import APART, IndexCache, Storage
from kgreason.data.transforms import adapt_transforms
from kgreason.data.triples import ascends, is_among, positions, renumber
from kgreason.errors import InputError
from kgreason.logic import Atom
from kgreason.ops import group_rows

logger = logging.getLogger(__name__)


def _item(key: str) -> Any:
    """The attribute that stands for `graph[key]`."""
    return property(lambda graph: graph[key], lambda graph, value: graph.__setitem__(key, value))


class KnowledgeGraph(Data):
    """Facts as typed edges. Build one from names with `from_triples`.

    The edges are the evidence alone. Names that only held-out or false facts use are *unseen*: they
    take the ids after `num_entities` and `num_relations`, so that no model's size depends on them.

    `subgraph` and PyG's batches renumber the held-out and false facts with the edges. A batch has
    a list of names for each of its graphs, and leaves the ids of relations as they are.

    Attributes:
        edge_index: `[2, facts]`, heads and tails. A fact's id is its column.
        edge_type: `[facts]`.
        entity_names, relation_names: by id.
        labels: what to display for an entity or a relation, by name, where that is not the name.
        valid_triples, test_triples: `[n, 3]`, as head, relation, tail.
        false_triples: `[n, 3]`, facts that are known to be false, and may be learned from.
        test_false_triples: `[n, 3]`, the false facts of the test split. Nothing learns from them.
        unseen_entities, unseen_relations: the names of the later ids.
        entity_type: optional, `[entities]`, an index into `type_names`, or −1 for no type.
        known_signatures: optional, `[n, 2]`, directed relations with a type that they take, be it
            in the evidence or not.
        borrowed_splits: those of "valid" and "test" that `hold_out` took from the evidence.
    """

    labels: dict[str, str] = _item("labels")
    valid_triples: Tensor = _item("valid_triples")
    test_triples: Tensor = _item("test_triples")
    false_triples: Tensor = _item("false_triples")
    test_false_triples: Tensor = _item("test_false_triples")

    def __init__(
        self,
        edge_index: Tensor | None = None,
        edge_type: Tensor | None = None,
        entity_names: Sequence[str] = (),
        relation_names: Sequence[str] = (),
        *,
        labels: Mapping[str, str] | None = None,
        **attributes: Any,
    ) -> None:
        super().__init__()
        self.__dict__["_store"] = Storage(_parent=self)
        if edge_index is None:  # PyG makes empty instances when it copies and batches.
            return
        self.edge_index = edge_index
        if edge_type is None:
            raise InputError("a KnowledgeGraph needs `edge_type` beside `edge_index`")
        self.edge_type = edge_type
        self.entity_names = list(entity_names)
        self.relation_names = list(relation_names)
        self.labels = dict(labels or {})
        self.num_nodes = len(self.entity_names)
        self.update(dict.fromkeys(APART, edge_index.new_empty(0, 3)))
        self.unseen_entities: list[str] = []
        self.unseen_relations: list[str] = []
        self.borrowed_splits: list[str] = []
        self.update(attributes)
        self.check()

    @classmethod
    def from_triples(
        cls,
        train: Iterable[NamedTriple],
        valid: Iterable[NamedTriple] = (),
        test: Iterable[NamedTriple] = (),
        *,
        false: Iterable[NamedTriple] = (),
        test_false: Iterable[NamedTriple] = (),
        types: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        entity_names: Sequence[str] = (),
        relation_names: Sequence[str] = (),
    ) -> Self:
        """Builds a graph from named triples. Their order and their repeats make no difference.

        A fact that an earlier split has too is left out of the later one, with a warning.

        Args:
            false, test_false: facts that are known to be false, as for `with_false_facts`.
            types: the type of each entity that has one.
            entity_names, relation_names: names that take the first ids, in this order.
        """
        entities, relations = list(entity_names), list(relation_names)
        splits = [encode_facts(train, entities, relations)]
        seen_entities, seen_relations = list(entities), list(relations)
        for name, triples in (("validation", valid), ("test", test)):
            facts = encode_facts(triples, entities, relations)
            splits.append(facts[~is_among(facts, torch.cat(splits))] if len(facts) else facts)
            if overlap := len(facts) - len(splits[-1]):
                logger.warning(
                    "%d %s facts are also in an earlier split and will not be scored", overlap, name
                )
        graph = cls(
            splits[0].T[::2].contiguous(),
            splits[0][:, 1].clone(memory_format=torch.contiguous_format),
            seen_entities,
            seen_relations,
            labels=labels,
            valid_triples=splits[1].contiguous(),
            test_triples=splits[2].contiguous(),
            unseen_entities=entities[len(seen_entities) :],
            unseen_relations=relations[len(seen_relations) :],
        )
        graph = graph.with_false_facts(false) if false else graph
        graph = graph.with_false_facts(test_false, test=True) if test_false else graph
        return graph.with_types(types) if types else graph

    def __repr__(self) -> str:
        # PyG would print every label.
        sizes = f"{self.num_edges} facts, {self.num_entities} entities, {self.num_relations}"
        return f"{type(self).__name__}({sizes} relations)"

    def __getitem__(self, key: str) -> Any:
        if key == "labels":
            return self._store["label_table"][0]
        value = self._store[key]
        if key in APART and isinstance(self, Batch) and any(self.unseen_entities):
            # PyG's offset took each graph's unseen entities among the nodes of the next one.
            graph = torch.repeat_interleave(self._slice_dict[key].diff().to(value.device))
            firsts = value.new_tensor([self.num_nodes, *map(len, self.unseen_entities)]).cumsum(0)
            end, value = self.ptr[graph + 1, None], value.clone()
            value[:, ::2] += (value[:, ::2] >= end) * (firsts[graph, None] - end)
        return value

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "labels":  # PyG can batch dictionaries only if they have the same keys.
            key, value = "label_table", [value]
        self._store[key] = value

    def __contains__(self, key: str) -> bool:
        return ("label_table" if key == "labels" else key) in self._store

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "labels" in (stored := self._store):  # From `torch.save`, before there were false facts.
            self.__dict__["_store"] = Storage(_parent=self)
            self.update({**dict.fromkeys(APART, stored.test_triples[:0]), **stored})

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key in APART:
            return torch.tensor([self.num_nodes, 0, self.num_nodes])
        return super().__inc__(key, value, *args, **kwargs)

    @property
    def num_entities(self) -> int:
        return self._store.get("num_nodes", 0)

    @property
    def num_relations(self) -> int:
        names = self._store.get("relation_names", ())
        return max(map(len, names)) if isinstance(self, Batch) else len(names)

    @property
    def device(self) -> torch.device:
        return self.edge_index.device

    @property
    def triples(self) -> Tensor:
        """The evidence, `[facts, 3]`, as head, relation, tail."""
        return torch.stack(self._columns, dim=1)

    @property
    def index_cache(self) -> IndexCache:
        """Where `FactIndex.from_graph` keeps its work."""
        return self._store.index_cache()

    def entity_ids(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.entity_names)}

    def relation_ids(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.relation_names)}

    def atom(self, head: int, relation: int, tail: int) -> Atom:
        """The named atom for three ids of the evidence."""
        return Atom(self.entity_names[head], self.relation_names[relation], self.entity_names[tail])

    def named(self, triples: Tensor) -> list[NamedTriple]:
        """The names of `triples` `[n, 3]`, unseen ones included."""
        seen, unseen = self.entity_names, self.unseen_entities
        relations = self.relation_names + self.unseen_relations

        def entity(i: int) -> str:
            return seen[i] if i < len(seen) else unseen[i - len(seen)]

        return [(entity(h), relations[r], entity(t)) for h, r, t in triples.tolist()]

    def encode(self, facts: Iterable[NamedTriple]) -> tuple[Self, Tensor]:
        """A copy that has the new names of `facts` as unseen ones, and their ids `[n, 3]`."""
        entities = self.entity_names + self.unseen_entities
        relations = self.relation_names + self.unseen_relations
        triples = encode_facts(facts, entities, relations).contiguous()
        return self.replace(
            unseen_entities=entities[self.num_entities :],
            unseen_relations=relations[self.num_relations :],
        ), triples.to(self.device)

    def contains(self, triples: Tensor) -> Tensor:
        """Whether each of `triples` `[n, 3]` is in the evidence, `[n]`."""
        return self.fact_ids(triples) >= 0

    def fact_ids(self, triples: Tensor) -> Tensor:
        """The id `[n]` of each of `triples` `[n, 3]`, or −1. It scans the edges, with no index."""
        return positions(triples.unbind(1), self._columns)

    @property
    def _columns(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.edge_index[0], self.edge_type, self.edge_index[1]

    def can_score(self, triples: Tensor) -> Tensor:
        """Whether the evidence has all three names of each of `triples` `[n, 3]`, `[n]`."""
        head, relation, tail = triples.unbind(1)
        return (head.maximum(tail) < self.num_entities) & (relation < self.num_relations)

    def has_loops(self) -> Tensor:
        """`[2R]`: whether each directed relation joins some entity to itself in the evidence."""
        looping = self.edge_type[self.edge_index[0] == self.edge_index[1]]
        return (looping.bincount(minlength=self.num_relations) > 0).repeat(2)

    def types_by_name(self) -> dict[str, str]:
        """The type of each entity that has one."""
        if "entity_type" not in self:
            return {}
        pairs = zip(self.entity_names, self.entity_type.tolist(), strict=True)
        return {name: self.type_names[kind] for name, kind in pairs if kind >= 0}

    def with_types(self, types: Mapping[str, str]) -> Self:
        """A shallow copy in which the entities have these `types`, by name, and no others."""
        kinds = [types.get(name) for name in self.entity_names]
        type_names = sorted(set(types.values()))
        type_ids: dict[str | None, int] = {name: i for i, name in enumerate(type_names)}
        entity_type = self.edge_index.new_tensor([type_ids.get(kind, -1) for kind in kinds])
        return self.without_signatures().update(
            {"type_names": type_names, "entity_type": entity_type}
        )

    def without_signatures(self) -> Self:
        """A shallow copy whose relations take only the types that they have in the evidence."""
        graph = copy.copy(self)
        graph._store.pop("known_signatures", None)
        return graph

    def replace(self, triples: Tensor | None = None, **attributes: Any) -> Self:
        """A shallow copy with other evidence `triples` `[facts, 3]`, or other attributes."""
        graph = copy.copy(self)
        if triples is not None:
            graph.edge_index = triples[:, [0, 2]].T.contiguous()
            graph.edge_type = triples[:, 1].contiguous()
        return graph.update(attributes)

    def evidence_only(self) -> Self:
        """The graph with no trace of its held-out or false facts. This is all that a model gets."""
        graph = self.replace(unseen_entities=[], unseen_relations=[], borrowed_splits=[])
        return graph.update(dict.fromkeys(APART, self.edge_index.new_empty(0, 3)))

    def with_borrowed_facts(self) -> Self:
        """The graph with the facts that `hold_out` took back among its edges."""
        borrowed = {f"{split}_triples": self[f"{split}_triples"] for split in self.borrowed_splits}
        graph = self.with_triples(torch.cat([*borrowed.values()])) if borrowed else self
        return graph.replace(borrowed_splits=[], **{key: x[:0] for key, x in borrowed.items()})

    def with_triples(self, triples: Tensor) -> Self:
        """A shallow copy whose evidence ends with the new facts `triples` `[n, 3]`."""
        graph = self.replace(
            edge_index=torch.cat([self.edge_index, triples.T[::2]], dim=1),
            edge_type=torch.cat([self.edge_type, triples[:, 1]]),
        )
        graph.index_cache.index = self.index_cache.index
        return graph

    def without_triples(self, triples: Tensor) -> Self:
        """A shallow copy that has none of `triples` `[n, 3]`: as evidence, held out or false."""
        graph, gone = self.withdraw(triples), self.fact_ids(triples)
        if len(gone := gone[gone >= 0]) == 0:
            return graph
        stays = torch.ones_like(self.edge_type, dtype=torch.bool).index_fill_(0, gone, False)
        return graph.edge_subgraph(stays.nonzero()[:, 0])

    def with_false_facts(self, facts: Iterable[NamedTriple], *, test: bool = False) -> Self:
        """A shallow copy in which `facts` are known to be false. Their names may be new.

        One that the graph has as true leaves its split, with a warning: a disputed fact proves
        nothing. No entity or relation changes its id.

        Args:
            test: they belong to the test split, so whatever the other splits say of them stands.
        """
        graph, false = self.encode(facts)
        if len(false) == 0:
            return graph
        if test:
            earlier = torch.cat([self.valid_triples, self.false_triples])
            false = false[~(self.contains(false) | is_among(false, earlier))]
        held_out = torch.cat([self.valid_triples, self.test_triples])
        report_disputed(graph.named(false[self.contains(false) | is_among(false, held_out)]))
        graph = graph.without_triples(false)
        key = "test_false_triples" if test else "false_triples"
        return graph.update({key: torch.cat([graph[key], false]).unique(dim=0)})

    def apart(self) -> dict[str, Tensor]:
        """The held-out and the false facts, each `[n, 3]`, as attributes for `replace`."""
        return {key: self[key] for key in APART}

    def withdraw(self, triples: Tensor) -> Self:
        """A shallow copy in which none of `triples` `[n, 3]` is held out or false."""
        apart = {key: facts for key, facts in self.apart().items() if len(facts)}
        return self.replace(**{key: x[~is_among(x, triples)] for key, x in apart.items()})

    def triples_apart(self, new_id: Tensor) -> dict[str, Tensor]:
        """The held-out and the false facts with other ids, as attributes for `replace`.

        Args:
            new_id: `[entities + unseen entities]`. The facts of an entity with −1 are left out.
        """
        renumbered = {key: renumber(triples, new_id) for key, triples in self.apart().items()}
        return {key: triples[(triples >= 0).all(dim=1)] for key, triples in renumbered.items()}

    def subgraph(self, subset: Tensor) -> Self:
        """The graph of the entities `subset`, ids `[n]` or a mask `[entities]`, in that order.

        A held-out or a false fact stays unless one of its entities is left out.
        """
        ids = torch.arange(self.num_entities + len(self.unseen_entities), device=self.device)
        nodes = ids[: self.num_entities][subset]
        if len(nodes.unique()) < len(nodes):
            raise InputError("`subset` has an entity twice")
        kept, new_id = torch.cat([nodes, ids[self.num_entities :]]), torch.full_like(ids, -1)
        new_id[kept] = ids[: len(kept)]
        return super().subgraph(nodes).update(self.triples_apart(new_id))

    def coalesce(self) -> Self:
        """Sorts the edges and removes repeats. Edges of different relations are no repeats."""
        return self.edge_subgraph(group_rows([*self.edge_index, self.edge_type])[0])

    def check(self) -> None:
        """Raises `InputError` for ids out of range, repeated names and repeated facts."""
        if "edge_index" not in self or self.edge_index.shape != (2, len(self.edge_type)):
            raise InputError("edge_index must have the shape [2, facts], and edge_type [facts]")
        if self.num_nodes != len(self.entity_names):
            raise InputError(f"{self.num_nodes} nodes have {len(self.entity_names)} `entity_names`")
        entities = self.entity_names + self.unseen_entities
        relations = self.relation_names + self.unseen_relations
        held_out = torch.cat([*self.apart().values()])
        for kind, ids, limit in (
            ("entity", self.edge_index, self.num_entities),
            ("relation", self.edge_type, self.num_relations),
            ("entity", held_out[:, [0, 2]], len(entities)),
            ("relation", held_out[:, 1], len(relations)),
        ):
            if ids.dtype != torch.long:
                raise InputError(f"{kind} ids must be of the type torch.long, not {ids.dtype}")
            for extreme in map(int, ids.aminmax()) if ids.numel() else ():
                if not 0 <= extreme < limit:
                    raise InputError(f"{kind} id {extreme} is out of range: {limit} have a name")
        for kind, names in (("entities", entities), ("relations", relations)):
            if not all(issubclass(cls, str) for cls in set(map(type, names))):
                raise InputError(f"the names of {kind} must be strings")
            if len(set(names)) < len(names):
                raise InputError(f"two {kind} have the same name")
        # Evidence that is in order has no repeats of its own, and needs no sort.
        is_in_order = ascends(*self._columns)
        evidence = held_out[self.contains(held_out)] if is_in_order else self.triples
        facts = torch.cat([evidence, held_out])
        first, group = group_rows(facts.unbind(1))
        if len(first) < len(facts):
            repeated = self.named(facts[first[group.bincount().argmax()]][None])[0]
            raise InputError(
                f"the fact {repeated} occurs twice; KnowledgeGraph.from_triples removes repeats"
            )


def report_disputed(facts: Sequence[NamedTriple]) -> None:
    if facts:
        logger.warning(
            "%d facts are given both as true and as false, and count as false, such as %r",
            *(len(facts), facts[0]),
        )


adapt_transforms(KnowledgeGraph)
torch.serialization.add_safe_globals(
    [KnowledgeGraph, DataEdgeAttr, DataTensorAttr, GlobalStorage, Storage]
)
