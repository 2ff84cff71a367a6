"""The table of commands and calls times real work. No time is asserted."""

import shutil
import time

import pytest

import kgreason
from benchmarks import interfaces
from benchmarks.papers import papers
from kgreason.cli import main


def test_every_reader_gets_every_fact(tmp_path):
    for job in interfaces.readers(papers(300), tmp_path):
        job.call(None)  # It raises an error if it does not.


def test_every_call_runs_and_has_a_cell():
    times = interfaces.measure(1500, lambda name: name != "reading", time.monotonic)
    table = interfaces.markdown([1500], [times]).splitlines()
    assert {line.count("|") for line in table} == {4}
    for name in ("fit", "predict", "check", "suggest", "audit", "review", "report", "mine"):
        assert any(line.startswith(f"| `{name}`") for line in table)


def test_the_ratio_and_the_rows_of_one_graph_alone_have_their_cells():
    large = {interfaces.IMPORT: [None, 2.0], interfaces.PREDICT: [0.0123, 3.0]}
    small = large | {interfaces.PREDICT: [0.5, 2.5], "first": [None, 12.34]}
    assert interfaces.markdown([1, 2], [small, large]).splitlines()[3:] == [
        "| `predict`, one query | 0.50 | 2.50 | 0.012 | 3.00 |",
        "| `predict` over `import torch` |  | 1.25× |  | 1.50× |",
        "| first |  | 12.3 |  |  |",
    ]


def test_the_commands_that_change_a_reasoner_do_change_it(tmp_path):
    fit, *jobs = interfaces.jobs(papers(1500), tmp_path, "cpu", 64, 1)
    fit.call(None)
    shutil.copytree(tmp_path / "saved", tmp_path / "copy")
    for job in (x for x in jobs if x.command and x.name.startswith(("`add", "`rem", "`rev"))):
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, job.command[2:])))
    actions = {change.action for change in kgreason.load(tmp_path / "copy").origins()}
    assert actions >= {"added", "removed", "accepted", "rejected"}
