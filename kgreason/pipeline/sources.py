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
from kgreason.io.text import StrPath
from kgreason.logic import Rule

logger = logging.getLogger(__name__)

# Any: the graphs of libraries that need not be installed.
GraphSource = KnowledgeGraph | StrPath | Iterable[NamedTriple] | Any
RuleSource = Sequence[Rule] | StrPath

DEMO = "demo"


def open_graph(source: GraphSource, options: ReadOptions | None = None) -> KnowledgeGraph:
    """The graph of a benchmark's name, "demo", a file, a folder, or an object in memory."""
    options = options or ReadOptions()
    if name := built_in_name(source):
        source = generate_family().graph if name == DEMO else load_benchmark(name)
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
    return None if path.is_file() or any(path.glob("[Tt][Rr][Aa][Ii][Nn]*")) else source
