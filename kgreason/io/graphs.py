"""From tables to a graph: of one file, of a folder's splits, or of an object."""

import logging
import os
from collections import ChainMap, defaultdict
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import Any

from kgreason.data import KnowledgeGraph, NamedTriple
from kgreason.data.encoding import CodedTriples
from kgreason.errors import InputError
from kgreason.io.annotations import find_values
from kgreason.io.binary import StrPath
from kgreason.io.columns import Shape, parse_columns
from kgreason.io.facts import Facts, check_plausible, find_facts
from kgreason.io.files import read_facts, read_table
from kgreason.io.folders import split_files
from kgreason.io.objects import read_object
from kgreason.io.options import ReadOptions
from kgreason.io.parts import joined
from kgreason.io.text import excerpt

logger = logging.getLogger(__name__)

_EXAMPLES = 3


def read_graph(path: StrPath, options: ReadOptions | None = None) -> KnowledgeGraph:
    """Reads one file, whose facts all become evidence, or a folder with a file for each split.

    A folder needs `train` or `facts`, and may have `valid` (or `dev`) and `test`.
    """
    options, parts = options or ReadOptions(), list[tuple[str, Facts]]()
    annotations = options.labels, options.types
    files = split_files(Path(path), annotations) if os.path.isdir(path) else [("train", Path(path))]
    for split, file in files:
        parts.append((split, read_facts(file, options, like=parts[0][1] if parts else None)))
    return build_graph(parts, str(path), options)


def convert_graph(source: Any, options: ReadOptions | None = None) -> KnowledgeGraph:
    """The graph of a PyG, networkx, pandas or PyKEEN object, or of an iterable of triples."""
    options, name = options or ReadOptions(), f"the {type(source).__name__}"
    if isinstance(source, KnowledgeGraph):
        source.check()
        return _apply_options(source, name, options, flags=())
    shape = parse_columns(options.columns)
    parts = [(split, find_facts(table, shape)) for split, table in read_object(source, name, shape)]
    check_plausible(parts[0][1], shape)
    return build_graph(parts, name, options)


def build_graph(
    parts: list[tuple[str, Facts]], source: str, options: ReadOptions
) -> KnowledgeGraph:
    """The graph of the facts of "train", "valid" and "test". Logs one line that describes them."""
    tables = [facts.table for _, facts in parts]
    true: dict[str, CodedTriples] = {}
    false: dict[str, set[NamedTriple]] = defaultdict(set)
    for split in dict(parts):
        files = [facts for name, facts in parts if name == split]
        denied = {fact for facts in files for fact in facts.false}
        # A held-out file never changes the evidence.
        if denied and (overruled := denied.intersection(chain(*true.values()))):
            logger.warning(
                "%s: %d false %s facts are true in an earlier split, and stay true, such as %r",
                *(source, len(overruled), split, min(overruled)),
            )
            denied -= overruled
        false[split] = denied
        true[split] = CodedTriples.join([facts.true for facts in files])
    graph = KnowledgeGraph.from_triples(
        *(true.get(split, ()) for split in ("train", "valid", "test")),
        false=false["train"] | false["valid"],
        test_false=false["test"],
        types=dict(ChainMap(*(table.types for table in tables))),
        entity_names=tables[0].entity_names,
        relation_names=tables[0].relation_names,
    )
    denials = len(graph.false_triples) + len(graph.test_false_triples)
    if not graph.num_edges:
        raise InputError(f"{tables[0].source} holds no facts" + " that are true" * bool(denials))
    entities = graph.entity_names + graph.unseen_entities
    relations = graph.relation_names + graph.unseen_relations
    if labels := ChainMap(*(x.labels for x in tables), *(x.default_labels for x in tables)):
        graph.labels = {name: labels[name] for name in entities + relations if name in labels}

    sizes = {x: graph.num_edges if x == "train" else len(graph[f"{x}_triples"]) for x in true}
    total = sum(sizes.values())
    forms = (x.table.form + f"; {x.layout.describe()}" * (not x.table.is_ordered) for _, x in parts)
    counts = _counted(total, "fact")
    counts += f" ({', '.join(f'{n:,} {x}' for x, n in sizes.items())})" if len(sizes) > 1 else ""
    counts += f", {_counted(denials, 'known false fact')}" if denials else ""
    repeats = _counted(sum(len(facts.stated) for _, facts in parts) - total - denials, "repeat")
    logger.info("read %s: %s; %s, %s", source, " / ".join(dict.fromkeys(forms)), counts, repeats)
    report_lookalikes(source, entities, relations)
    return _apply_options(graph, source, options, {flag for x in tables for flag in x.flags})


def _apply_options(
    graph: KnowledgeGraph, source: str, options: ReadOptions, flags: Collection[str]
) -> KnowledgeGraph:
    """`graph` with the labels and types of the files in `options`, which win over its own."""
    for flag in ("columns", "delimiter", "sheet"):
        if getattr(options, flag) is not None and flag not in flags:
            logger.warning("%s: --%s does not apply to this form, and is ignored", source, flag)

    def values(path: str, kind: str, *others: str) -> dict[str, str]:
        table = joined(read_table(path, Shape(width=2), ReadOptions()))
        return find_values(table, kind, {*graph.entity_names, *graph.unseen_entities, *others})

    if options.labels is not None:
        labels = values(options.labels, "label", *graph.relation_names, *graph.unseen_relations)
        graph = graph.replace(labels=graph.labels | labels)
    if options.types is not None:
        graph = graph.with_types(graph.types_by_name() | values(options.types, "type"))
    return graph


def report_lookalikes(source: str, *vocabularies: list[str]) -> None:
    groups: list[list[str]] = []
    difference = "letter case"
    for names in vocabularies:
        joined = "\n".join(names)
        if any(space in joined for space in ("\xa0", "\u202f", "  ")):
            keys = [" ".join(name.casefold().split()) for name in names]
            difference = "letter case or spacing"
        elif all(map(str.islower, names)):
            continue
        else:
            keys = list(map(str.casefold, names))
        if len(set(keys)) < len(names):
            spellings = defaultdict(list)
            for key, name in zip(keys, names, strict=True):
                spellings[key].append(name)
            groups += (group for group in spellings.values() if len(group) > 1)
    if groups:
        shown = "; ".join(" and ".join(map(excerpt, x[:_EXAMPLES])) for x in groups[:_EXAMPLES])
        if len(groups) > _EXAMPLES:
            shown += f"; and {len(groups) - _EXAMPLES:,} more"
        logger.warning(
            "%s: names that differ only in %s are kept apart: %s", source, difference, shown
        )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
