"""PyG's `Data` and `HeteroData` as facts."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch_geometric.data import Data, HeteroData

from kgreason.data import NamedTriple
from kgreason.data.encoding import CodedTriples
from kgreason.errors import InputError
from kgreason.io.cells import value_name
from kgreason.io.reading import Reading

logger = logging.getLogger(__name__)

ONLY_RELATION = "edge"
_NODE_NAMES = ("entity_names", "node_names", "names", "name")
_MASKS = {"train_mask": "train", "val_mask": "valid", "valid_mask": "valid", "test_mask": "test"}


def read_data(data: Data) -> dict[str, Reading]:
    """Edges typed by `edge_type`, split by masks over them or as `RelLinkPredDataset` is."""
    entities = _names(data, _NODE_NAMES, "nodes")
    relations = _names(data, ("relation_names",), "relations")
    count = data["num_nodes"] if "num_nodes" in data else len(data.x) if "x" in data else None

    def facts(prefix: str) -> list[NamedTriple]:
        heads, tails = _ends(data, f"{prefix}edge_index")
        kinds = [ONLY_RELATION] * len(heads)
        if (key := f"{prefix}edge_type") in data:
            kinds = _named(_ids(data[key], key, (len(heads),)), relations, "relation", None)
        heads, tails = (_named(ids, entities, "entity", count) for ids in (heads, tails))
        return list(zip(heads, kinds, tails, strict=True))

    if "train_edge_index" in data:  # Its `edge_index` has the inverses too.
        splits = {
            x: facts(f"{x}_") for x in ("train", "valid", "test") if f"{x}_edge_index" in data
        }
    else:
        splits = _split(facts(""), data)
    return {split: Reading(CodedTriples.of(rows), "PyG Data") for split, rows in splits.items()}


def read_hetero_data(data: HeteroData) -> dict[str, Reading]:
    """Node types become entity types, and an edge type's middle name its relation."""
    given = {kind: _names(data[kind], _NODE_NAMES, f"{kind} nodes") for kind in data.node_types}
    listed = [name for names in given.values() for name in names or ()]
    clash = len(set(listed)) < len(listed)
    types: dict[str, str] = {}

    def entities(kind: str, ids: list[int]) -> list[str]:
        store = data[kind] if kind in given else {}
        count = store.get("num_nodes", len(store["x"]) if "x" in store else None)
        names = _named(ids, given.get(kind), kind, count)
        if clash or given.get(kind) is None:
            names = [f"{kind}:{name}" for name in names]
        types.update(dict.fromkeys(names, kind))
        return names

    splits: dict[str, list[NamedTriple]] = defaultdict(list)
    for (start, relation, end), store in data.edge_items():
        if (end, relation.removeprefix("rev_"), start) in data.edge_types and relation[
            :4
        ] == "rev_":
            logger.warning("%r may mirror another relation, which inflates the metrics", relation)
        heads, tails = _ends(store, "edge_index")
        pairs = zip(entities(start, heads), entities(end, tails), strict=True)
        for split, rows in _split([(h, relation, t) for h, t in pairs], store).items():
            splits[split] += rows
    return {
        split: Reading(CodedTriples.of(rows), "PyG HeteroData", types=types)
        for split, rows in splits.items()
    }


def _split(facts: list[NamedTriple], store: Any) -> dict[str, list[NamedTriple]]:
    """Every fact that no mask holds out is evidence."""
    owners = ["train"] * len(facts)
    for key, split in reversed(_MASKS.items()):
        # With as many nodes as edges, a mask is taken to be over the nodes, as PyG takes it.
        is_over_edges = key in store and store[key].shape == (len(facts),)
        if is_over_edges and store.is_edge_attr(key):
            for position in store[key].nonzero().flatten().tolist():
                owners[position] = split
    splits: dict[str, list[NamedTriple]] = {"train": []}
    for fact, split in zip(facts, owners, strict=True):
        splits.setdefault(split, []).append(fact)
    return splits


def _ends(store: Any, key: str) -> list[list[Any]]:
    if key not in store:
        raise InputError(f"the graph has no `{key}`")
    return _ids(store[key], key, (2, -1))


def _ids(value: Any, key: str, shape: tuple[int, ...]) -> list[Any]:
    fits = isinstance(value, torch.Tensor) and value.dim() == len(shape) and len(value) == shape[0]
    if not fits or value.is_floating_point():
        wanted = "[2, facts]" if len(shape) == 2 else "[facts]"
        raise InputError(f"`{key}` must be a tensor of integers with the shape {wanted}")
    return value.tolist()


def _names(store: Any, keys: tuple[str, ...], kind: str) -> list[str] | None:
    for key in keys:
        if key not in store or isinstance(values := store[key], str):  # A graph's own name.
            continue
        if isinstance(values, Mapping):
            raise InputError(f"`{key}` must be a list of the names, in the order of their ids")
        names = list(map(value_name, values.tolist() if hasattr(values, "tolist") else values))
        if "" in names or len(set(names)) < len(names):
            raise InputError(f"`{key}` must give the {kind} names that all differ")
        return names
    return None


def _named(ids: list[int], names: list[str] | None, kind: str, count: int | None) -> list[str]:
    count = count if names is None else len(names)
    for code in (min(ids, default=0), max(ids, default=0)) if ids else ():
        if code < 0 or (count is not None and code >= count):
            there = "ids start at 0" if code < 0 else f"there are {count}"
            raise InputError(f"{kind} id {code} is out of range: {there}")
    return list(map(str, ids)) if names is None else [names[code] for code in ids]
