"""A graph from another library's object, or from a list of triples."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import networkx as nx
from torch_geometric.data import Data, HeteroData

from kgreason.data import KnowledgeGraph, NamedTriple
from kgreason.data.encoding import CodedTriples
from kgreason.errors import InputError
from kgreason.io.cells import value_name
from kgreason.io.columns import ROLES, parse_choice
from kgreason.io.frames import read_frame
from kgreason.io.graphs import build_graph
from kgreason.io.options import ReadOptions
from kgreason.io.pyg import ONLY_RELATION, read_data, read_hetero_data
from kgreason.io.reading import Reading
from kgreason.io.text import excerpt
from kgreason.io.triples import check_facts

_RELATION_KEYS = ("relation", "predicate", "rel", "type", "edge_type", "label")


def convert_graph(source: Any, options: ReadOptions | None = None) -> KnowledgeGraph:
    """The graph of a PyG, networkx, pandas or PyKEEN object, or of an iterable of triples."""
    options, name = options or ReadOptions(), f"the {type(source).__name__}"
    splits = _read(source, name, options)
    if "train" not in splits or not len(splits["train"].facts):
        raise InputError(f"{name} holds no facts")
    check_facts(splits["train"], name, options)
    return build_graph(splits, name, options)


def _read(source: Any, name: str, options: ReadOptions) -> dict[str, Reading]:
    if isinstance(source, HeteroData):
        return read_hetero_data(source)
    if isinstance(source, Data):
        return read_data(source)
    if isinstance(source, nx.Graph):
        return {"train": _read_networkx(source, options)}
    # Whoever has one of a library's objects has imported that library.
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        return {"train": read_frame(source, name, options, "data frame")}
    if hasattr(source, "mapped_triples"):
        return {"train": _read_pykeen(source)}
    if hasattr(getattr(source, "training", None), "mapped_triples"):
        parts = {"train": source.training, "valid": source.validation, "test": source.testing}
        return {split: _read_pykeen(part) for split, part in parts.items() if part is not None}
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        rows = source.tolist() if hasattr(source, "tolist") else source
        return {"train": _read_rows(rows, name, options)}
    raise InputError(
        f"a {type(source).__name__} is no graph; give a path, a benchmark's name, a list of "
        "triples, or a graph of PyG, networkx, pandas or PyKEEN"
    )


def _read_rows(rows: Iterable[Any], source: str, options: ReadOptions) -> Reading:
    choice = parse_choice(options.columns)
    if choice and not choice.positions:
        raise InputError(f"{source} has no header, so --columns takes positions or an order")
    columns = choice.positions if choice else (0, 1, 2)

    def triples() -> Iterator[NamedTriple]:
        for index, row in enumerate(rows):
            is_row = isinstance(row, Iterable) and not isinstance(row, str | bytes | Mapping | set)
            cells = list(row) if is_row else []
            if len(cells) <= max(columns) or (choice is None and len(cells) > 3):
                raise InputError(f"{source}: item {index}, {excerpt(str(row))}, is no triple")
            yield _triple([cells[i] for i in columns], f"{source}: item {index}")

    return Reading(CodedTriples.of(triples()), "triples", flags=("columns",))


def _triple(values: Iterable[Any], place: str) -> NamedTriple:
    # A tensor or a NumPy number stands for its value.
    plain = (value.item() if getattr(value, "ndim", None) == 0 else value for value in values)
    head, relation, tail = triple = tuple(map(value_name, plain))
    if not all(triple):
        raise InputError(f"{place}: the {ROLES[triple.index('')]} is empty")
    return head, relation, tail


def _read_pykeen(factory: Any) -> Reading:
    rows = factory.mapped_triples.tolist()
    if hasattr(factory, "entity_id_to_label"):
        entities, relations = factory.entity_id_to_label, factory.relation_id_to_label
        rows = [(entities.get(h), relations.get(r), entities.get(t)) for h, r, t in rows]
    return Reading(_read_rows(rows, "the factory", ReadOptions()).facts, "PyKEEN")


def _read_networkx(graph: nx.Graph, options: ReadOptions) -> Reading:
    """An undirected edge holds both ways. Nodes may have a `label` and a `type`."""
    if graph.is_multigraph():
        edges = [(u, v, {"key": k} | d) for u, v, k, d in graph.edges(keys=True, data=True)]
    else:
        edges = list(graph.edges(data=True))
    key = _relation_key([attributes for *_, attributes in edges], options)
    facts = []
    for start, end, attributes in edges:
        kind = ONLY_RELATION if key is None else attributes.get(key)
        head, relation, tail = _triple((start, kind, end), f"the edge {excerpt(str((start, end)))}")
        facts.append((head, relation, tail))
        if not graph.is_directed() and head != tail:
            facts.append((tail, relation, head))

    def values(attribute: str) -> dict[str, str]:
        pairs = ((value_name(node), value_name(x)) for node, x in graph.nodes(data=attribute))
        return {node: value for node, value in pairs if value}

    form = "networkx graph" + (f"; relations in {key!r}" if key else "")
    return Reading(
        CodedTriples.of(facts), form, values("label"), values("type"), flags=("columns",)
    )


def _relation_key(edges: list[dict[Any, Any]], options: ReadOptions) -> Any:
    """The attribute that holds the relation, or None if the edges have no text at all."""
    keys = {str(key).casefold(): key for attributes in edges for key in attributes}
    textual = {str(key) for x in edges for key, value in x.items() if isinstance(value, str)}
    choice = parse_choice(options.columns)
    wanted = choice.labels[1:2] if choice else (*_RELATION_KEYS, *(textual & {"key"}))
    if found := [keys[key] for key in wanted if key in keys]:
        return found[0]
    if choice or textual:
        listed = excerpt(", ".join(sorted(textual or keys)))
        raise InputError(
            f"which edge attribute holds the relation, of {listed}? "
            "Name it with --columns source,ATTRIBUTE,target"
        )
    return None
