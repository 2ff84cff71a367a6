"""What a GRAPH argument and a `rules` setting refer to."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from torch_geometric.data import Dataset

from kgreason.data import KnowledgeGraph, NamedTriple
from kgreason.datasets import BENCHMARKS, Benchmark, generate_family, load_benchmark
from kgreason.errors import InputError
from kgreason.grounding import runnable_rules
from kgreason.io import ReadOptions, convert_graph, read_graph, read_rules
from kgreason.io.annotations import annotate
from kgreason.io.graphs import report_unused
from kgreason.io.text import StrPath, read_text
from kgreason.logic import Rule
from kgreason.mining import mine_rules
from kgreason.pipeline import folder, serial

logger = logging.getLogger(__name__)

# Any: the graphs of libraries that need not be installed.
GraphSource = KnowledgeGraph | StrPath | Iterable[NamedTriple] | Any
RuleSource = Sequence[Rule] | StrPath

DEMO = "demo"
MINED_NOTE = "Mined on all the facts. Where fit holds some out, it counts the weights anew."
_UNSUPPORTED = 0.001


def open_graph(source: GraphSource, options: ReadOptions | None = None) -> KnowledgeGraph:
    """The graph of a benchmark's name, "demo", a file, a folder, or an object in memory.

    A saved reasoner's folder stands for its evidence.
    """
    options = options or ReadOptions()
    if name := built_in_name(source):
        source = generate_family().graph if name == DEMO else load_benchmark(name)
    elif isinstance(source, str | os.PathLike) and _is_reasoner(Path(source)):
        trained, grown = serial.graphs(folder.read(source))
        source = trained.with_borrowed_facts() if grown is None else grown
    elif isinstance(source, Dataset):
        if len(source) != 1:
            raise InputError(f"the dataset has {len(source)} graphs; give one of them")
        source = source[0]
    if isinstance(source, KnowledgeGraph):
        source.check()
        report_unused(options, name or "the KnowledgeGraph")
        return annotate(source, options)
    if not isinstance(source, str | os.PathLike):
        return convert_graph(source, options)
    if not os.path.exists(source):
        nearest = get_close_matches(str(source).lower(), BENCHMARKS, n=3)
        hint = f"nearest: {', '.join(nearest)}" if nearest else "`kgreason datasets` lists them"
        raise InputError(f"{source}: no such file, folder or benchmark; {hint}")
    if source in BENCHMARKS:
        logger.warning("reading ./%s, not the benchmark of that name", source)
    return read_graph(source, options)


def open_rules(
    source: RuleSource | None, origin: GraphSource, graph: KnowledgeGraph, distinct: bool | None
) -> list[Rule] | None:
    """The given rules that can run on `graph`, which came from `origin`; None means "mine"."""
    benchmark = built_in_name(origin) or ""
    if source is None and benchmark in BENCHMARKS and BENCHMARKS[benchmark].rules_define_task:
        source = "published"
    if source is None or source == "mined":
        return None
    if source == "published":
        if benchmark not in BENCHMARKS:
            raise InputError("only a benchmark, given by its name, has published rules")
        rules = Benchmark(benchmark).rules()
    else:
        rules = read_rules(source) if isinstance(source, str | os.PathLike) else list(source)
        if odd := [rule for rule in rules if not isinstance(rule, Rule)]:
            raise InputError(f"`rules` must be a file or a list of Rule objects, not of {odd[0]!r}")
        is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)
        if graph.borrowed_splits and is_file and MINED_NOTE in read_text(str(source)):
            rules = _reweighed(rules, graph)
    if distinct is not None:
        rules = [dataclasses.replace(rule, distinct=distinct) for rule in rules]
    if not (runnable := runnable_rules(rules, graph)):
        where = f"{source}: " if isinstance(source, str | os.PathLike) else ""
        raise InputError(f"{where}none of the {len(rules)} rules can run on this graph")
    return runnable


def built_in_name(source: GraphSource) -> str | None:
    """The user's own data wins over a built-in name; a folder of results does not."""
    if not isinstance(source, str) or source not in (DEMO, *BENCHMARKS):
        return None
    path = Path(source)
    return None if path.is_file() or _has_splits(path) else source


def _has_splits(path: Path) -> bool:
    return any(path.glob("[Tt][Rr][Aa][Ii][Nn]*"))


def _is_reasoner(path: Path) -> bool:
    return os.path.isfile(path / folder.MANIFEST) and not _has_splits(path)


def _reweighed(rules: list[Rule], graph: KnowledgeGraph) -> list[Rule]:
    """Mined `rules`, with weights that owe nothing to the held-out facts of `graph`."""
    mined = [rule for rule in rules if rule.looks_mined]
    longest = min(max((len(rule.body) for rule in mined), default=1), 3)
    counted = {(rule.head, rule.body): rule for rule in mine_rules(graph, max_length=longest)}
    logger.info("these rules were mined on held-out facts too, so their weights are counted anew")
    return [
        counted.get((rule.head, rule.body), dataclasses.replace(rule, weight=_UNSUPPORTED))
        if rule.looks_mined
        else rule
        for rule in rules
    ]
