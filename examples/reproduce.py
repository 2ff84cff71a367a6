"""Tables 3 and 4 of "Distilling KGE black boxes into interpretable NeSy models", beside ours.

Each finished run is kept in the output folder, so the same command resumes where it stopped.
"""

import argparse
import functools
import hashlib
import itertools
import json
import statistics
import sys
import tomllib
from pathlib import Path

import torch

import kgreason
from kgreason.cli.text import table
from kgreason.evaluation import Evaluator
from kgreason.io.atomic import write_output
from kgreason.models.registry import MODELS, PRESETS
from kgreason.models.students import Student
from kgreason.pipeline.rule_sources import open_rules
from kgreason.training import train

TEACHERS, STUDENTS = ["complex", "rotate", "distmult"], ["i-dcr", "g-rcbm", "c-rcbm"]
FIGURES = ["mrr", "hits@1", "hits@3", "hits@10", "coherence"]
# The paper's figures in thousandths. A line has a teacher, and then each of its students.
PAPER = {
    "countries-s2": """
        979 954 996 1000, 989 979 988 1000 954, 972 954 992 1000 946, 986 975 992 1000 934
        992 988 992 1000, 982 979 996 1000 979, 979 962 992 1000 975, 982 962 992 1000 975
        764 764 764 1000, 983 967 996 1000 941, 976 954 996 1000 946, 981 971 992 1000 930""",
    "countries-s3": """
        866 808 879 1000, 913 875 983 1000 796, 953 908 1000 1000 800, 958 917 1000 1000 796
        956 921 992 1000, 910 854 971 1000 908, 979 958 1000 1000 904, 979 958 1000 1000 912
        764 764 764 1000, 917 875 975 1000 808, 962 925 1000 1000 808, 972 946 1000 1000 804""",
    "family": """
        787 653 916 951, 764 764 764 764 654, 764 764 764 764 654, 764 764 764 764 654
        601 385 775 971, 764 764 764 764 385, 764 764 764 764 385, 765 764 764 764 385
        609 438 735 912, 765 764 764 764 438, 765 764 764 764 438, 765 764 764 764 438""",
    "wn18rr": """
        384 376 387 397, 380 366 389 404 367, 380 366 389 404 364, 387 375 396 407 369
        417 338 458 561, 381 366 392 406 374, 381 366 392 406 373, 383 369 394 407 377
        382 370 388 399, 380 366 390 405 365, 381 368 390 405 362, 380 367 390 405 364""",
}
# In the paper's setting, these keep the large graphs to minutes.
_ONE_PASS = {"epochs": 1, "epoch_size": 2048, "batch_size": 32}
BRIEF = {
    "family": {"student": _ONE_PASS},
    "wn18rr": {"student": _ONE_PASS, "embedding": {"epochs": 15}},
}
QUICK = {"student": {"epochs": 1}, "embedding": {"epochs": 5}}

parser = argparse.ArgumentParser(description=__doc__)
add = parser.add_argument
add("--graphs", nargs="+", help="by default the paper's four")
add("--teachers", nargs="+", default=TEACHERS)
add("--students", nargs="*", default=STUDENTS)
add(
    "--settings",
    nargs="+",
    default=["paper"],
    choices=["paper", "published", "mined"],
    help="the paper's teachers, rules and assumed atoms; or our defaults with these rules",
)
add("--seeds", nargs="+", type=int, help="by default 0 1 2 on Countries, and 0 elsewhere")
add("--ceiling", action="store_true", help="a teacher's coherence with that of the next seed")
add("--quick", action="store_true", help="brief training, on Countries S2 with one seed")
add("--full", action="store_true", help="do not shorten the training on Family and WN18RR")
add("--config", type=Path, help="settings, in TOML")
add("--device", default="cpu")
add("--out", type=Path, default=Path("runs/reproduce"))
args = parser.parse_args()
own_config = tomllib.loads(args.config.read_text()) if args.config else {}


def config_of(graph, setting):
    paper = [PRESETS["paper"], {} if args.full else BRIEF.get(graph, {})]
    config = {}
    for layer in [*paper * (setting == "paper"), QUICK if args.quick else {}, own_config]:
        for name, part in layer.items():
            config[name] = config.get(name, {}) | part if isinstance(part, dict) else part
    return config


def place(graph, setting, *run):
    """Runs with other settings are other runs."""
    digest = hashlib.sha256(repr((graph, config_of(graph, setting))).encode()).hexdigest()[:8]
    return args.out / f"{Path(graph).name}-{digest}" / "_".join(map(str, run))


def once(path, measure):
    if not (path := path.with_name(f"{path.name}.json")).exists():
        print(f"running {path}", file=sys.stderr)
        write_output(path, json.dumps(measure()).encode())
    return json.loads(path.read_text())


def is_countries(graph):
    return graph.startswith("countries")  # Its task is to name a country's region: tails alone.


def fitted(graph, setting, seed, save_in=None, **arguments):
    config = config_of(graph, setting)
    reasoner = kgreason.fit(graph, seed=seed, device=args.device, config=config, **arguments)
    if save_in is not None:
        reasoner.save(save_in, force=True)
    return reasoner.evaluate(tail_only=is_countries(graph)).to_json()


def teacher_run(graph, setting, teacher, seed):
    folder = place(graph, setting, teacher, seed)
    return once(folder, lambda: fitted(graph, setting, seed, folder, model=teacher))


@functools.lru_cache(maxsize=1)
def opened(folder):
    """A saved teacher, and a place for its guesses."""
    return kgreason.load(folder, device=args.device), {}


def in_papers_setting(graph, folder, name, seed):
    """As `fit`, but the students of a teacher share its guesses, which take most of the time."""
    (teacher, shared), options = opened(folder), config_of(graph, "paper")["student"]
    data, rules = teacher.graph, open_rules("published", graph, teacher.graph, None)
    torch.manual_seed(seed)
    student = Student(data, rules, teacher.model, MODELS[name].layer, **options)
    student.networks.guesses = shared.setdefault("guesses", student.networks.guesses)
    # With one epoch there is none to choose, so validation would only take time.
    valid = data.valid_triples[: 0 if student.options.epochs == 1 else None]
    train(student, data.replace(valid_triples=valid), name=name)
    return Evaluator(data, tail_only=is_countries(graph)).evaluate(student, teacher.model).to_json()


def ceiling(graph, setting, teacher, seed):
    teacher_run(graph, setting, teacher, seed + 1)
    first, second = (opened(place(graph, setting, teacher, n))[0] for n in (seed, seed + 1))
    evaluator = Evaluator(first.graph, tail_only=is_countries(graph))
    return {"coherence": evaluator.evaluate(first.model, second.model).coherence}


def result(graph, setting, teacher, student, seed):
    figures = teacher_run(graph, setting, teacher, seed)
    folder = place(graph, setting, teacher, seed)
    path = place(graph, setting, teacher, setting, student or "ceiling", seed)
    if student and setting == "paper":
        return once(path, lambda: in_papers_setting(graph, folder, student, seed))
    if student:
        arguments = {"model": student, "teacher": folder, "rules": setting}
        return once(path, lambda: fitted(graph, setting, seed, **arguments))
    if args.ceiling:
        return figures | once(path, lambda: ceiling(graph, setting, teacher, seed))
    return figures


def published(graph, teacher, student):
    if graph not in PAPER or teacher not in TEACHERS or student not in ["", *STUDENTS]:
        return {}
    line = PAPER[graph].strip().splitlines()[TEACHERS.index(teacher)]
    figures = line.split(",")[["", *STUDENTS].index(student)].split()
    return {name: int(figure) / 1000 for name, figure in zip(FIGURES, figures, strict=False)}


def cell(figure, runs, theirs):
    values = [run[figure] for run in runs if figure in run]
    text = f"{statistics.mean(values):.3f}" if values else ""
    if figure == "mrr" and len(values) > 1:
        text += f" ±{statistics.stdev(values):.3f}"
    return text + (f" ({theirs[figure]:.3f})" if figure in theirs else "")


graphs = args.graphs or list(PAPER)[: 1 if args.quick else None]
for graph, setting in itertools.product(graphs, args.settings):
    seeds = args.seeds or ([0, 1, 2] if is_countries(graph) and not args.quick else [0])
    rows, columns = [], [*FIGURES, "proved"]
    for teacher, student in itertools.product(args.teachers, ["", *args.students]):
        runs = [result(graph, setting, teacher, student, seed) for seed in seeds]
        theirs = published(graph, teacher, student)
        rows.append([teacher, student, *(cell(figure, runs, theirs) for figure in columns)])
    print(f"{graph}, setting {setting}, seeds {seeds}; the paper's figures are in brackets")
    print(runs[0]["protocol"])
    print(table(["teacher", "student", *columns], rows, "<<" + ">" * 6), end="\n\n", flush=True)
