"""Times a whole fit on generated families. From the checkout: python -m benchmarks.scale

Each graph is one file of triples, and the time is that of the whole command. A size that ends in
`+hub` also has a city in which a quarter of the people live. Other flags go to `kgreason fit`.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.timing import peak_gib
from kgreason.cli.text import table

FACTS_OF_A_PERSON = 12.7
# Each stage, and a part of the note that ends it.
STAGES = {
    "read": "facts for training",
    "mine": "mined ",
    "teacher": "complex: best",
    "model": "validation MRR",
    "calibrate, save": "saved ",
}


def write_graph(path, size):
    from kgreason.datasets import generate_family

    facts, hub, _ = size.partition("+hub")
    graph = generate_family(round(float(facts) / FACTS_OF_A_PERSON)).graph
    with path.open("w", encoding="utf-8") as file:
        for part in (*graph.triples.split(2**20), graph.valid_triples, graph.test_triples):
            file.writelines("\t".join(fact) + "\n" for fact in graph.named(part))
        if hub:
            file.writelines(f"{name}\tlives_in\tthe_city\n" for name in graph.entity_names[::4])
    with path.open("rb") as file:
        return sum(1 for _ in file)


def time_fit(path, flags):
    command = [sys.executable, "-m", "kgreason", "fit", path, "--out", path.with_suffix("")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    start = last = time.perf_counter()
    seconds = dict.fromkeys(STAGES, 0.0)
    with subprocess.Popen([*command, "--json", *flags], **pipes) as fit:
        for note in fit.stderr:
            now = time.perf_counter()
            print(f"{now - start:5.0f} s  {note}", end="", file=sys.stderr, flush=True)
            for stage in (stage for stage, end in STAGES.items() if end in note):
                seconds[stage], last = now - last, now
        output = fit.stdout.read()
    if fit.returncode:
        raise subprocess.CalledProcessError(fit.returncode, command)
    seconds |= {"test": time.perf_counter() - last, "all": time.perf_counter() - start}
    row = {stage: f"{own:.0f}" for stage, own in seconds.items()}
    return row | {"peak GiB": f"{peak_gib():.1f}", "MRR": f"{json.loads(output)['mrr']:.3f}"}


def apart(function, *arguments):
    """In a new process, so that one peak of memory is not taken for the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--facts", nargs="+", default=["1e5", "1e6", "1e6+hub", "1e7"])
    parser.add_argument("--model", default="paths")
    args, others = parser.parse_known_args()
    flags = ["--model", args.model, *others]
    rows = []
    for size in args.facts:
        with tempfile.TemporaryDirectory() as folder:
            facts = apart(write_graph, path := Path(folder, "facts.tsv"), size)
            label = f"{facts:,}" + ", with a hub" * size.endswith("+hub")
            rows.append({"seconds, by facts": label} | apart(time_fit, path, flags))
    print(table(list(rows[0]), [list(row.values()) for row in rows], "<" + ">" * 9))


if __name__ == "__main__":
    main()
