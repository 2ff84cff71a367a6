"""Fits, tests and asks generated families. From the checkout: python -m benchmarks.scale

A size that ends in `+hub` also has a city in which a quarter of the people live. With `+tags`, each
person has ten random tags that about ten people share. The MRR is that of the family's relations.
"""

import argparse
import logging
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import kgreason
from benchmarks.timing import peak_gib
from kgreason.datasets.family import FAMILY_RELATIONS, generate_family
from kgreason.ops.clock import working_time

FACTS_OF_A_PERSON, TAGS_OF_A_PERSON = 12.7, 10
SIZES = [size + extra for size in ("1e5", "1e6", "1e7") for extra in ("", "+hub")]
# A part of the note that ends each stage of a fit.
STAGES = {
    "read ": "read",
    "facts for training": "split",
    "validation MRR": "train",
    "the probabilities assume": "calibrate",
}


class Stopwatch(logging.Handler):
    def __init__(self):
        super().__init__()
        self.seconds, self.last = dict.fromkeys(STAGES.values(), 0.0), working_time()

    def lap(self, stage):
        before, self.last = self.last, working_time()
        self.seconds[stage] = self.seconds.get(stage, 0) + self.last - before

    def emit(self, record):
        for stage in (stage for note, stage in STAGES.items() if note in record.msg):
            self.lap(stage)


def write_graph(path, size):
    facts, _, extra = size.partition("+")
    graph = generate_family(round(float(facts) / FACTS_OF_A_PERSON)).graph
    people = graph.entity_names
    with path.with_suffix(".part").open("w", encoding="utf-8") as file:
        for part in (*graph.triples.split(2**20), graph.valid_triples, graph.test_triples):
            file.writelines("\t".join(fact) + "\n" for fact in graph.named(part))
        if extra == "hub":
            file.writelines(f"{name}\tlives_in\tthe_city\n" for name in people[::4])
        elif extra == "tags":
            draws = np.random.default_rng(0).integers(
                0, len(people), (len(people), TAGS_OF_A_PERSON)
            )
            for name, tags in zip(people, draws.tolist(), strict=True):
                file.writelines(f"{name}\thas_tag\ttag_{tag}\n" for tag in tags)
    path.with_suffix(".part").rename(path)


def fit(path, out, args):
    train = kgreason.fit  # Imports it before the clock starts.
    kgreason.set_memory_budget(args.memory)
    logging.basicConfig(level=logging.INFO, format="%(relativeCreated)8d ms  %(message)s")
    logging.getLogger("kgreason").addHandler(watch := Stopwatch())
    flags = {"model": args.model, "device": args.device, "time": args.time}
    options = args.queries and {"epochs": 1, "epoch_size": args.queries}
    reasoner = train(path, options=options, out=out, **flags)
    watch.lap("save")
    watch.seconds["all"] = sum(watch.seconds.values())
    own = [x for name, x in reasoner.evaluate().by_relation.items() if name in FAMILY_RELATIONS]
    watch.lap("test")
    return {
        "facts": f"{reasoner.evidence.num_edges:,}",
        "MRR": f"{statistics.fmean([x.mrr for x in own], [x.queries for x in own]):.3f}",
        "peak GiB": f"{peak_gib():.1f}",
    } | {stage: f"{seconds:.1f}" for stage, seconds in watch.seconds.items()}


def use(out, args):
    load, watch = kgreason.load, Stopwatch()  # The first use of `load` imports it.
    reasoner = load(out, device=args.device)
    watch.lap("load")
    first, *others = reasoner.graph.entity_names[:21]
    reasoner.ask(first, "father")
    watch.lap("first query")
    for name in others:
        reasoner.ask(name, "father")
    watch.lap("20 more")
    reasoner.add([(first, "friend", others[-1])])
    watch.lap("add")
    reasoner.remove([(first, "friend", others[-1])])
    watch.lap("remove")
    return {stage: f"{seconds:.2f}" for stage, seconds in watch.seconds.items() if seconds}


def apart(function, *arguments):
    """In a new process, so that one peak of memory is not taken for the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--facts", nargs="+", default=SIZES)
    parser.add_argument("--model", default="paths")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--memory", type=float, help="in GiB")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--time", type=float, help="the seconds for each fit")
    length.add_argument("--queries", type=int, help="train on so many, and not by the default plan")
    parser.add_argument("--folder", type=Path, help="keep the graphs here, and use them again")
    args, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary:
        (folder := args.folder or Path(temporary)).mkdir(parents=True, exist_ok=True)
        for size in args.facts:
            if not (path := folder / f"{size}.tsv").exists():
                apart(write_graph, path, size)
            with tempfile.TemporaryDirectory() as out:
                rows.append({"size": size} | apart(fit, path, out, args) | apart(use, out, args))
            print(rows[-1], flush=True)  # A later size may run out of memory.
    print("Times are in seconds, without compiling.")
    for column in rows[0]:
        print(f"{column:12}", *(f"{row[column]:>11}" for row in rows))


if __name__ == "__main__":
    main()
