"""A graph from one file, or from the splits of a folder or of an object."""

import logging
import os
from collections import ChainMap, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from kgreason.data import KnowledgeGraph
from kgreason.io.annotations import annotate
from kgreason.io.binary import StrPath
from kgreason.io.options import ReadOptions
from kgreason.io.reading import Reading
from kgreason.io.splits import split_files
from kgreason.io.text import excerpt
from kgreason.io.triples import read_file

logger = logging.getLogger(__name__)

_EXAMPLES = 3


def read_graph(path: StrPath, options: ReadOptions | None = None) -> KnowledgeGraph:
    """Reads one file, whose facts all become evidence, or a folder with a file for each split.

    A folder needs `train`, and may have `valid` (or `dev`) and `test`.
    """
    options = options or ReadOptions()
    files = split_files(Path(path)) if os.path.isdir(path) else {"train": path}
    splits = {x: read_file(file, options, held_out=x != "train") for x, file in files.items()}
    return build_graph(splits, str(path), options)


def build_graph(splits: Mapping[str, Reading], source: str, options: ReadOptions) -> KnowledgeGraph:
    """The graph of the readings "train", "valid" and "test". Logs one line that describes them."""
    readings = list(splits.values())
    types = dict(ChainMap(*(reading.types for reading in readings)))
    facts = (splits[x].facts if x in splits else () for x in ("train", "valid", "test"))
    graph = KnowledgeGraph.from_triples(*facts, types=types)
    entities = graph.entity_names + graph.unseen_entities
    relations = graph.relation_names + graph.unseen_relations
    labels = ChainMap(*(r.labels for r in readings), *(r.default_labels for r in readings))
    if labels:
        graph.labels = {name: labels[name] for name in entities + relations if name in labels}

    sizes = {"train": graph.num_edges, "valid": len(graph.valid_triples)}
    sizes["test"] = len(graph.test_triples)
    total = sum(sizes.values())
    parts = ", ".join(f"{sizes[split]:,} {split}" for split in splits)
    logger.info(
        "read %s: %s; %s%s, %s",
        source,
        " / ".join(dict.fromkeys(reading.form for reading in readings)),
        _counted(total, "fact"),
        f" ({parts})" if len(splits) > 1 else "",
        _counted(sum(len(reading.facts) for reading in readings) - total, "repeat"),
    )
    report_lookalikes(source, entities, relations)
    report_unused(options, source, {flag for reading in readings for flag in reading.flags})
    return annotate(graph, options)


def report_unused(options: ReadOptions, source: str, used: Collection[str] = ()) -> None:
    for flag in ("columns", "delimiter", "sheet"):
        if getattr(options, flag) is not None and flag not in used:
            logger.warning("%s: --%s does not apply to this form, and is ignored", source, flag)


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
