"""What a `rules` setting refers to."""

import dataclasses
import logging
import os
from collections.abc import Sequence

from kgreason.data import KnowledgeGraph
from kgreason.datasets import BENCHMARKS, Benchmark
from kgreason.errors import InputError
from kgreason.grounding import runnable_rules
from kgreason.io.rules import in_names_of, read_rules
from kgreason.io.text import StrPath, read_text
from kgreason.logic import Rule
from kgreason.mining import reweighed
from kgreason.pipeline.sources import GraphSource, built_in_name

logger = logging.getLogger(__name__)

RuleSource = Sequence[Rule] | StrPath

MINED_NOTE = "Mined on all the facts. Where fit holds some out, it counts the weights anew."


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
    if not (runnable := runnable_rules(in_names_of(rules, graph), graph)):
        where = f"{source}: " if isinstance(source, str | os.PathLike) else ""
        raise InputError(f"{where}none of the {len(rules)} rules can run on this graph")
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)
    if graph.borrowed_splits and is_file and MINED_NOTE in read_text(str(source)):
        logger.info(
            "these rules were mined on held-out facts too, so their weights are counted anew"
        )
        runnable = reweighed(runnable, graph)
    if distinct is None:
        return runnable
    return [dataclasses.replace(rule, distinct=distinct) for rule in runnable]
