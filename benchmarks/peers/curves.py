"""The test MRR that kgreason and AnyBURL reach in the same time.

    python -m benchmarks.peers.curves --seconds 10 100 1000

Each result is kept in the folder `--out`, and a later run does only what is missing there.
"""

import json
from argparse import Namespace

from matplotlib.figure import Figure

from benchmarks import accuracy
from benchmarks.peers import anyburl
from benchmarks.peers.contest import common_arguments, new_process, prepare
from benchmarks.peers.training import load_loops
from kgreason.cli.text import table
from kgreason.pipeline import open_graph

COLUMNS = dict.fromkeys(["mrr", "hits@1", "hits@10", "proved"], ".4f")
COLUMNS |= {"seconds": ".1f", "gib": ".1f", "rules": ","}


def fit(benchmark, folder, budget, device):
    load_loops(open_graph(benchmark), budget, device)
    unset = dict.fromkeys(["model", "teacher", "options", "faithfulness"])
    args = Namespace(
        time=budget, device=device, split="test", out=folder / f"fit-{budget}", **unset
    )
    return accuracy.measure(benchmark, 0, args)


def apart(job, *arguments):
    with new_process() as process:
        return process.submit(job, *arguments).result()


def complete(benchmark, args):
    """Runs what is asked for and missing, and returns all results by side and budget."""
    folder = args.out / benchmark
    folder.mkdir(parents=True, exist_ok=True)

    def kept(side):
        files = folder.glob(f"{side}-*.json")
        found = {int(file.stem.split("-")[1]): json.loads(file.read_text()) for file in files}
        return dict(sorted(found.items()))

    def keep(side, budget, figures):
        (folder / f"{side}-{budget}.json").write_text(json.dumps(figures))

    budgets = sorted(set(args.seconds))
    if "fit" in args.steps:
        for budget in (budget for budget in budgets if budget not in kept("kgreason")):
            keep("kgreason", budget, apart(fit, benchmark, folder, budget, args.device))
    if "mine" in args.steps and (missing := [b for b in budgets if b not in kept("AnyBURL")]):
        mined = apart(anyburl.mine, benchmark, folder, missing)
        for budget, figures in zip(missing, mined, strict=True):
            keep("AnyBURL", budget, figures)
    if "apply" in args.steps:
        for budget, figures in kept("AnyBURL").items():
            if budget in budgets and "mrr" not in figures:
                scores = apart(anyburl.evaluate, benchmark, folder / f"rules-{budget}")
                keep("AnyBURL", budget, figures | scores)
    return {side: kept(side) for side in ("kgreason", "AnyBURL")}


def draw(results, file):
    figure = Figure((4 * len(results), 3), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for panel, (benchmark, sides) in zip(panels, results.items(), strict=True):
        for side, runs in sides.items():
            scored = [run for run in runs.values() if "mrr" in run]
            seconds, mrr = ([run[key] for run in scored] for key in ("seconds", "mrr"))
            panel.plot(seconds, mrr, "o-", label=side)
        panel.set(title=benchmark, xscale="log", xlabel="Seconds", ylabel="Test MRR")
        panel.legend()
    figure.savefig(file)


def main(arguments=None):
    parser, steps = common_arguments(__doc__), ["fit", "mine", "apply"]
    parser.add_argument("--seconds", nargs="+", type=int, default=[10, 100, 1000])
    parser.add_argument(
        "--steps", nargs="*", choices=steps, default=steps, help="apply needs no idle machine"
    )
    args = parser.parse_args(arguments)
    prepare(args)
    results = {name: complete(name, args) for name in args.graphs or ("wn18rr", "fb15k-237")}
    rows = [
        [
            name,
            side,
            str(budget),
            *(format(run[key], form) if key in run else "" for key, form in COLUMNS.items()),
        ]
        for name, sides in results.items()
        for side, runs in sides.items()
        for budget, run in runs.items()
    ]
    print(table(["graph", "side", "budget", *COLUMNS], rows, "<<" + ">" * (len(COLUMNS) + 1)))
    draw(results, args.out / "curves.svg")


if __name__ == "__main__":
    main()
