"""PyG's `Data` and `HeteroData` as the tables of their splits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from kgreason.deferred import pd
from kgreason.errors import InputError
from kgreason.io.cells import value_name
from kgreason.io.limits import MAX_IDS
from kgreason.io.table import Table

ONLY_RELATION = "edge"
_SPLITS = ("train", "valid", "test")
_NODE_NAMES = ("entity_names", "node_names", "names", "name")
_MASKS = {"test_mask": 2, "valid_mask": 1, "val_mask": 1, "train_mask": 0}


def read_data(data: Data, source: str) -> list[tuple[str, Table]]:
    """Edges typed by `edge_type`, split by masks or as `RelLinkPredDataset` is. Ids are kept."""
    if "train_edge_index" in data:  # Its `edge_index` has the inverses too.
        given = [(i, f"{x}_") for i, x in enumerate(_SPLITS) if f"{x}_edge_index" in data]
        edges = torch.cat([_edges(data, prefix, split) for split, prefix in given])
    else:
        edges = _edges(data)
    entities = _names(data, _NODE_NAMES, "entity", edges[:, [0, 2]], _count(data))
    relations = _names(data, ("relation_names",), "relation", edges[:, 1])
    if not any(key.endswith(("edge_type", "relation_names")) for key, _ in data):
        relations = [ONLY_RELATION]
    names = {"entity_names": entities, "relation_names": relations}
    return _tables(edges, entities, relations, source, "PyG Data", **names)


def read_hetero_data(data: HeteroData, source: str) -> list[tuple[str, Table]]:
    """Node types become entity types, and an edge type's middle name its relation."""
    edges = {key: _edges(store) for key, store in data.edge_items()}
    if not edges:
        raise InputError(f"{source} holds no facts")
    names, is_named = {}, {}
    for kind in sorted({x for key in edges for x in key[::2]}):
        store = data[kind] if kind in data.node_types else {}
        ids = torch.cat(
            [rows[:, i] for key, rows in edges.items() for i in (0, 2) if key[i] == kind]
        )
        names[kind] = _names(store, _NODE_NAMES, kind, ids, _count(store))
        is_named[kind] = any(key in store for key in _NODE_NAMES)
    given = [name for kind in names if is_named[kind] for name in names[kind]]
    clash, first, types = len(set(given)) < len(given), {}, dict[str, str]()
    for kind in names:
        first[kind], prefix = len(types), f"{kind}:" if clash or not is_named[kind] else ""
        types |= dict.fromkeys((prefix + name for name in names[kind]), kind)
    if len(types) < sum(map(len, names.values())):
        raise InputError(f"{source}: nodes of two types have the same name")
    relations = list(dict.fromkeys(key[1] for key in edges))
    for (start, relation, end), rows in edges.items():
        rows[:, 1] = relations.index(relation)
        rows += rows.new_tensor([first[start], 0, first[end], 0])
    whole = torch.cat(list(edges.values()))
    return _tables(whole, list(types), relations, source, "PyG HeteroData", types=types)


def _edges(store: Any, prefix: str = "", split: int = 0) -> Tensor:
    """`[facts, 4]`: head, relation, tail and split. What no mask holds out is evidence."""
    if (key := f"{prefix}edge_index") not in store:
        raise InputError(f"the graph has no `{key}`")
    heads, tails = _ids(store[key], key, 2, "[2, facts]")
    kinds, splits = torch.zeros_like(heads), torch.full_like(heads, split)
    if (key := f"{prefix}edge_type") in store:
        kinds = _ids(store[key], key, len(heads), "[facts]")
    for key, split in () if prefix else _MASKS.items():
        # With as many nodes as edges, a mask is taken to be over the nodes, as PyG takes it.
        if key in store and store[key].shape == heads.shape and store.is_edge_attr(key):
            splits[store[key].bool().cpu()] = split
    return torch.stack([heads, kinds, tails, splits], dim=1)


def _tables(
    edges: Tensor, entities: list[str], relations: list[str], *about: str, **fields: Any
) -> list[tuple[str, Table]]:
    tables, kinds = [], [pd.CategoricalDtype(x) for x in (entities, relations)]
    for split in sorted({0, *edges[:, 3].unique().tolist()}):
        ids = edges[edges[:, 3] == split].numpy()
        columns = {i: pd.Categorical.from_codes(ids[:, i], dtype=kinds[i % 2]) for i in range(3)}
        tables.append((_SPLITS[split], Table.of_facts(columns, *about, **fields)))
    return tables


def _ids(value: Any, key: str, length: int, shape: str) -> Tensor:
    fits = isinstance(value, Tensor) and value.dim() == shape.count(",") + 1
    if not fits or len(value) != length or value.is_floating_point():
        raise InputError(f"`{key}` must be a tensor of integers with the shape {shape}")
    return value.long().cpu()


def _count(store: Any) -> int | None:
    return store["num_nodes"] if "num_nodes" in store else len(store["x"]) if "x" in store else None


def _names(
    store: Any, keys: tuple[str, ...], kind: str, ids: Tensor, count: int | None = None
) -> list[str]:
    """The name of every id up to `count`: under one of `keys`, or else the id itself."""
    names = None
    # A text is the graph's own name.
    if key := next((x for x in keys if x in store and not isinstance(store[x], str)), None):
        if isinstance(values := store[key], Mapping):
            raise InputError(f"`{key}` must be a list of the names, in the order of their ids")
        names = list(map(value_name, values.tolist() if hasattr(values, "tolist") else values))
        if "" in names or len(set(names)) < (count := len(names)):
            raise InputError(f"`{key}` must give each {kind} a name, and names that all differ")
    low, high = map(int, ids.aminmax()) if ids.numel() else (0, -1)
    if low < 0 or (count is not None and high >= count):
        there = "ids start at 0" if low < 0 else f"there are {count}"
        raise InputError(f"{kind} id {low if low < 0 else high} is out of range: {there}")
    if (count := count or high + 1) > MAX_IDS:
        raise InputError(f"{kind} ids go past the limit, {MAX_IDS:,}; number them from 0")
    return names or list(map(str, range(count)))
