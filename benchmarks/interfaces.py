"""Times each command and its Python call. From the checkout: python -m benchmarks.interfaces

A command is a whole process. A Python call is the first one on a reasoner that is loaded already,
so it includes whatever that call has to index. Loops are compiled beforehand, except in the rows
that say otherwise. The table goes to standard output, and each row to standard error when it ends.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import pandas as pd
import torch
from torch_geometric.data import Data

import kgreason
from benchmarks.papers import in_every_form, papers, write_tsv
from kgreason import pipeline, viz

TEST_FACTS, CLAIMS, BUDGET, WARM_UP = 500, 100, 2000, 2000
AUDITED = "advised_by"
IMPORT, PREDICT = "`import torch`, to compare with", "`predict`, one query"
FIT, UNCOMPILED = "`fit`, briefly, and `evaluate`", "the first time after installing"

Times = dict[str, list[float | None]]


class Job(NamedTuple):
    """A row of the table: a call that gets a loaded reasoner, and the arguments of a process.

    Attributes:
        repeats: the process's time is the median of so many.
        compiles: the process does not get the loops that are compiled already.
    """

    name: str
    call: Callable[[kgreason.Reasoner], Any] | None
    command: list[Any] | None = None
    repeats: int = 1
    compiles: bool = False


def jobs(
    frame: pd.DataFrame, folder: Path, device: str, queries: int, repeats: int
) -> Iterator[Job]:
    """Writes the files that they need. The first job saves the reasoner for the others."""
    test, data, saved, copy = frame[:TEST_FACTS], *(folder / x for x in ("data", "saved", "copy"))
    write_tsv(test, data / "test.tsv")
    write_tsv(frame[TEST_FACTS:], data / "train.tsv")
    claims = write_tsv(test[:CLAIMS], folder / "claims.tsv")
    new = write_tsv(test[:1].assign(head="newcomer"), folder / "new.tsv")
    old = write_tsv(frame[-1:], folder / "old.tsv")
    test[:10].assign(decision=["accept", "reject"] * 5).to_csv(
        sheet := folder / "s.csv", index=False
    )
    (config := folder / "fit.toml").write_text(f"[paths]\nepochs = 1\nepoch_size = {queries}")
    head, relation, _ = frame.iloc[-1]
    on = ["--device", device]

    def command(*arguments: Any) -> list[Any]:
        return ["-m", "kgreason", *arguments]

    def fit(_: None) -> None:
        kgreason.fit(data, config=config, device=device, out=saved, progress=False).evaluate()

    fitting = command("fit", data, "--config", config, *on, "--out")
    yield Job(FIT, fit, [*fitting, folder / "fitted"])
    yield Job(f"`fit`, {UNCOMPILED}", None, [*fitting, folder / "first"], compiles=True)
    yield Job("`load`", lambda _: kgreason.load(saved, device=device))
    yield Job("`--help`", None, command("--help"), repeats)
    yield Job(IMPORT, None, ["-c", "import torch"], repeats)
    asking = command("predict", copy, "--head", head, "--relation", relation, *on)
    yield Job(PREDICT, lambda own: own.ask(head, relation, reasons=True), asking, repeats)
    yield Job(f"`predict`, {UNCOMPILED}", None, asking, compiles=True)
    yield Job(
        f"`check`, {CLAIMS} claims",
        lambda own: own.check(claims, reasons=True),
        command("check", copy, claims, *on),
    )
    yield Job(
        f"`suggest`, {BUDGET:,} queries",
        lambda own: own.suggest(budget=BUDGET, reasons=True, progress=False),
        command("suggest", copy, "--budget", BUDGET, *on),
    )
    yield Job(
        "`audit`, one relation (3% of the facts)",
        lambda own: own.audit(AUDITED, reasons=True, progress=False),
        command("audit", copy, "--relation", AUDITED, *on),
    )
    yield Job("`review`, 10 rows", lambda own: own.review(sheet), command("review", copy, sheet))
    yield Job("`add`, one fact", lambda own: own.add(new), command("add", copy, new))
    yield Job("`remove`, one fact", lambda own: own.remove(old), command("remove", copy, old))
    yield Job(
        "`add`, one query, and `save`",
        lambda own: (own.add(new), own.ask(head, relation), own.save(copy)),
    )
    yield Job(
        f"`evaluate`, {TEST_FACTS} facts",
        lambda own: own.evaluate(),
        command("evaluate", copy, *on),
    )
    yield Job(
        f"`report`, {BUDGET:,} queries",
        lambda own: viz.write_report(own, copy / "report.html", budget=BUDGET, progress=False),
        command("report", copy, "--budget", BUDGET, *on),
    )
    yield Job(
        "`mine`",
        lambda _: pipeline.mine(pipeline.open_graph(data), device=device),
        command("mine", data, "--out", copy / "rules.pl", *on),
    )


def readers(frame: pd.DataFrame, folder: Path) -> Iterator[Job]:
    files, graph = in_every_form(frame, folder), pipeline.open_graph(frame)
    in_memory = {
        "a data frame": frame,
        "a list of triples": list(frame.itertuples(index=False, name=None)),
        "networkx": nx.from_pandas_edgelist(frame, "head", "tail", "relation", nx.MultiDiGraph),
        "PyG": Data(
            edge_index=graph.edge_index, edge_type=graph.edge_type, num_nodes=graph.num_nodes
        ),
    }

    def read(source: Any, _: Any) -> None:
        if pipeline.open_graph(source).num_edges != len(frame):
            raise RuntimeError("a reader lost facts")

    def with_pandas(_: Any) -> None:
        own = pd.read_csv(files["TSV"], sep="\t", header=None)
        pd.factorize(pd.concat([own[0], own[2]]))
        pd.factorize(own[1])

    yield Job("pandas reads and numbers the TSV, to compare with", with_pandas)
    for form, source in (files | in_memory).items():
        yield Job(f"reading {form}", partial(read, source))


def measure(
    facts: int,
    wanted: Callable[[str], bool],
    clock: Callable[[], float],
    *,
    device: str = "cpu",
    queries: int = 64,
    repeats: int = 0,
) -> Times:
    """The seconds of each job's call and of its command. Each starts from the same saved folder.

    Args:
        repeats: of the short commands. With 0, no command runs.
    """

    def seconds(work: Callable[..., Any], *arguments: Any) -> float:
        start = clock()
        work(*arguments)
        if device.startswith("cuda"):
            torch.cuda.synchronize(device)
        return clock() - start

    def fresh_copy() -> Path:
        shutil.rmtree(folder / "copy", ignore_errors=True)
        return shutil.copytree(folder / "saved", folder / "copy")

    def run(job: Job) -> None:
        cache = {"NUMBA_CACHE_DIR": str(folder / "loops")} if job.compiles else {}
        process = [sys.executable, *map(str, job.command)]
        done = subprocess.run(process, capture_output=True, text=True, env=os.environ | cache)
        if done.returncode:
            raise RuntimeError(f"{job.name} failed:\n{done.stderr}")

    def record(job: Job, call: float | None, command: float | None = None) -> None:
        times[job.name] = [call, command]
        print(f"{facts:,} facts", job.name, _cell(call), _cell(command), sep=" | ", file=sys.stderr)

    with tempfile.TemporaryDirectory() as name:
        folder, frame, times = Path(name), papers(facts), {}
        for job in jobs(frame, folder, device, queries, repeats):
            if job.name != FIT and not wanted(job.name):
                continue
            call = command = None
            if job.call:
                loaded = None if job.name == FIT else kgreason.load(fresh_copy(), device=device)
                call = seconds(job.call, loaded)
            if job.command and repeats and wanted(job.name):
                fresh_copy()
                command = statistics.median(seconds(run, job) for _ in range(job.repeats))
            record(job, call, command)
        for job in readers(frame, folder) if wanted("reading") else ():
            record(job, seconds(job.call, None))
    return times


def markdown(sizes: list[int], times: list[Times]) -> str:
    """The table, with the time of `predict` over that of `import torch` as one of its rows."""
    header = ["Seconds", *(f"{n:,} facts, {how}" for n in sizes for how in ("Python", "command"))]
    rows = [header, ["---", *["--:"] * (len(header) - 1)]]
    for name in times[0]:
        rows.append([name, *(_cell(x) for own in times for x in own.get(name, [None] * 2))])
        if name == PREDICT and times[0].get(IMPORT, [None] * 2)[1]:
            ratios = (f"{own[PREDICT][1] / own[IMPORT][1]:.2f}×" for own in times)
            rows.append(["`predict` over `import torch`", *(x for r in ratios for x in ("", r))])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return format(seconds, ".3f" if seconds < 0.1 else ".2f" if seconds < 10 else ".1f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, nargs="+", default=[5_000, 100_000])
    parser.add_argument("--queries", type=int, default=10_000, help="to train on")
    parser.add_argument("--repeats", type=int, default=5, help="of the shortest commands")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", default=[""], help="such as: predict torch reading")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    args = parser.parse_args()
    clock = (lambda: time.process_time() + sum(os.times()[2:4])) if args.cpu else time.perf_counter

    def wanted(name: str) -> bool:
        return any(word in name for word in args.only)

    def on_a_later_graph(name: str) -> bool:
        return wanted(name) and UNCOMPILED not in name  # Compiling does not depend on the graph.

    compileall.compile_dir(Path(kgreason.__file__).parent, quiet=1)  # As installing does.
    measure(WARM_UP, wanted, clock, device=args.device)  # It compiles the loops, and imports.
    options = {"device": args.device, "queries": args.queries, "repeats": args.repeats}
    times = [
        measure(size, on_a_later_graph if later else wanted, clock, **options)
        for later, size in enumerate(args.facts)
    ]
    print(markdown(args.facts, times))


if __name__ == "__main__":
    main()
