"""Other libraries' objects, and lists of triples, as the tables of their splits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from torch_geometric.data import Data, HeteroData

from kgreason.deferred import nx, pd
from kgreason.errors import InputError
from kgreason.io.cells import value_name
from kgreason.io.columns import ROLES, Shape
from kgreason.io.facts import TRUTH_LABEL
from kgreason.io.frames import read_frame
from kgreason.io.pyg import ONLY_RELATION, read_data, read_hetero_data
from kgreason.io.table import Table
from kgreason.io.text import excerpt

_RELATION_KEYS = ("relation", "predicate", "rel", "type", "edge_type", "label")


def read_object(value: Any, source: str, shape: Shape) -> list[tuple[str, Table]]:
    if isinstance(value, HeteroData):
        return read_hetero_data(value, source)
    if isinstance(value, Data):
        return read_data(value, source)
    if isinstance(value, nx.Graph):
        return [("train", _read_networkx(value, source, shape))]
    if isinstance(value, pd.DataFrame):
        return [("train", read_frame(value, source, "data frame", shape))]
    if hasattr(value, "mapped_triples"):
        return [("train", _read_pykeen(value, source))]
    if hasattr(getattr(value, "training", None), "mapped_triples"):
        parts = {"train": value.training, "valid": value.validation, "test": value.testing}
        return [(split, _read_pykeen(x, source)) for split, x in parts.items() if x is not None]
    if not isinstance(value, Iterable) or isinstance(value, Mapping | bytes):
        raise InputError(
            f"a {type(value).__name__} is no graph; give a path, a benchmark's name, a list of "
            "triples, or a graph of PyG, networkx, pandas or PyKEEN"
        )
    rows = _rows(list(value.tolist() if hasattr(value, "tolist") else value), source)
    cells = pd.DataFrame(rows or None, columns=None if rows else range(3))
    return [("train", Table(cells, source, "triples", "item", header=()))]


def _rows(items: list[Any], source: str) -> list[Any]:
    """`items` as rows of text, all of one length."""
    if set(map(type, items)) in ({tuple}, {list}):
        widths, kinds = set(map(len, items)), set(map(type, chain.from_iterable(items)))
        if widths == {3} and kinds == {str}:
            return items  # Each distinct name is cleaned later.
    rows = []
    for index, row in enumerate(items):
        is_row = isinstance(row, Iterable) and not isinstance(row, str | bytes | Mapping | set)
        rows.append(list(map(value_name, row)) if is_row else [])
        if len(rows[-1]) < 3 or len(rows[-1]) != len(rows[0]):
            like = " like item 0" if index else ""
            raise InputError(f"{source}: item {index}, {excerpt(str(row))}, is no triple{like}")
    return rows


def _read_pykeen(factory: Any, source: str) -> Table:
    rows = factory.mapped_triples.tolist()
    if hasattr(factory, "entity_id_to_label"):
        entities, relations = factory.entity_id_to_label, factory.relation_id_to_label
        rows = [(entities.get(h), relations.get(r), entities.get(t)) for h, r, t in rows]
    return Table.of_facts(rows, source, "PyKEEN")


def _read_networkx(graph: nx.Graph, source: str, shape: Shape) -> Table:
    """An undirected edge holds both ways. Nodes may have a `label` and a `type`."""
    if graph.is_multigraph():
        edges = [(u, v, {"key": k} | d) for u, v, k, d in graph.edges(keys=True, data=True)]
    else:
        edges = list(graph.edges(data=True))
    keys = {str(key).casefold(): key for *_, attributes in edges for key in attributes}
    textual = {str(k) for *_, x in edges for k, value in x.items() if isinstance(value, str)}
    wanted = shape.labels[1:2] if shape.is_chosen else (*_RELATION_KEYS, *(textual & {"key"}))
    key = next((keys[key] for key in wanted if key in keys), None)
    if key is None and (shape.is_chosen or textual):
        listed = excerpt(", ".join(sorted(textual or keys)))
        raise InputError(
            f"which edge attribute holds the relation, of {listed}? "
            "Name it with --columns source,ATTRIBUTE,target"
        )
    truths = [label for label in keys if TRUTH_LABEL.fullmatch(label) and keys[label] != key]
    truths = [label for label in truths if label != "decision"]  # It is no sheet of ours.
    rows = []
    for start, end, attributes in edges:
        if not (relation := ONLY_RELATION if key is None else value_name(attributes.get(key))):
            raise InputError(f"the edge {excerpt(str((start, end)))}: the relation is empty")
        head, tail = value_name(start), value_name(end)
        rest = [value_name(attributes.get(keys[x])) for x in truths]
        rows.append((head, relation, tail, *rest))
        if not graph.is_directed() and head != tail:
            rows.append((tail, relation, head, *rest))

    form = "networkx graph" + (f"; relations in {key!r}" if key else "")
    table = Table.of_facts(rows, source, form, header=(*ROLES, *truths), flags=("columns",))
    for values, attribute in ((table.labels, "label"), (table.types, "type")):
        pairs = ((value_name(node), value_name(x)) for node, x in graph.nodes(data=attribute))
        values.update((node, value) for node, value in pairs if value)
    return table
