"""Times `read_graph` against pandas. From the checkout: python -m benchmarks.reading_speed

pandas only reads the file and numbers the names, with `read_csv` and `factorize`. `read_graph`
also cleans and sorts the names, removes repeats and checks the result.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import medians
from kgreason.io import read_graph

# The delimiter, the lines above the facts, the end of a line, and how entities' names start.
FORMS = {
    "TSV": ("\t", [], "\n", "entity_"),
    "semicolon CSV": (";", ["Our graph;;", "head;relation;tail"], "\r\n", "entity_"),
    "TSV, accents and capitals": ("\t", [], "\n", "Entité_"),
}


def write_facts(
    path: Path, facts: int, delimiter: str, top: list[str], newline: str, stem: str
) -> None:
    rng = np.random.default_rng(0)
    columns = (rng.integers(n, size=facts).tolist() for n in (facts // 10, 200, facts // 10))
    rows = (
        delimiter.join([f"{stem}{head}", f"relation_{relation}", f"{stem}{tail}"])
        for head, relation, tail in zip(*columns, strict=True)
    )
    path.write_bytes(newline.join([*top, *rows, ""]).encode())


def with_pandas(path: Path, delimiter: str, skip: int) -> None:
    frame = pd.read_csv(path, sep=delimiter, header=None, skiprows=skip)
    pd.factorize(pd.concat([frame[0], frame[2]]))
    pd.factorize(frame[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu else time.perf_counter
    print(f"{args.facts:,} facts, pandas {pd.__version__}, {'CPU' if args.cpu else 'wall'} time")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "facts")
        for form, (delimiter, top, newline, stem) in FORMS.items():
            write_facts(path, args.facts, delimiter, top, newline, stem)
            jobs = partial(read_graph, path), partial(with_pandas, path, delimiter, len(top))
            ours, theirs = medians(args.repeats, *jobs, warm_up=1, clock=clock)
            print(f"{form}: read_graph {ours:.2f} s, pandas {theirs:.2f} s, {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
