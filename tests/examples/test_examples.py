import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from examples.custom_layer import PrototypeGate
from examples.own_model import Implications
from kgreason.cli import main
from kgreason.testing import LayerContract, ModelContract

ROOT = Path(__file__).parents[2]

# Each script's arguments for a tiny run, and something that it must print.
RUNS = {
    "quickstart.py": ("--graph data --config quick.toml", "└── "),
    "embedding_model.py": ("--graph data --epochs 2", "coherence with itself reseeded: 0."),
    "rule_student.py": ("--graph data --epochs 1", "learned: "),
    "pyg_teacher.py": ("--graph data --epochs 20 --config quick.toml", "└── "),
    "own_model.py": ("--graph data", "└── "),
    "custom_layer.py": ("--graph data --config quick.toml", "└── "),
    "walker.py": ("--people 48 --config quick.toml", "spurious paths"),
    "custom_reward.py": ("--graph data --config quick.toml", "rule_reward: validation MRR 0."),
    "walker_rules.py": ("--graph data --facts 60 --config quick.toml", "with the walker's: "),
    "compare_models.py": ("--graphs data --models additive --config quick.toml", "replayed"),
    "search_weights.py": ("--graph data --values 0.3 --config quick.toml", "beta = 0.3"),
    "reproduce_sce.py": ("--graphs data --seeds 0 --quick --config quick.toml", "(80.4)"),
    "reproduce.py": (
        "--graphs data --teachers transe --students --ceiling --seeds 0 1 --quick",
        "±",
    ),
}


@pytest.fixture
def run(workspace, monkeypatch, capsys):
    def run(script, arguments):
        monkeypatch.setattr(sys, "argv", [script, *shlex.split(arguments)])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("script", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_it_runs(script, run):
    arguments, expected = RUNS[script]
    assert expected in run(script, arguments).out


def test_the_plain_loop_lowers_the_loss(run):
    output = run("custom_layer.py", RUNS["custom_layer.py"][0]).out
    first, *_, last = map(float, re.findall(r"loss (\S+)", output))
    assert last < first


def test_the_pyg_example_distils(run):
    def gates(epochs):
        """Its proofs' scores, which a student that ignored the teacher would repeat."""
        output = run("pyg_teacher.py", f"--graph data --epochs {epochs} --config quick.toml").out
        return re.findall(r"  ([\d.]+)  by ", output)

    assert gates(1) != gates(30)


def test_the_command_line_takes_a_model_from_outside(workspace, family, monkeypatch, capsys):
    def command(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output

    shutil.copy(ROOT / "examples/own_model.py", workspace / "elsewhere.py")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (workspace / "own.toml").write_text("options = {start = 0.5, epochs = 3}")
    (workspace / "more.tsv").write_text(f"baby\tson\t{family.entity_names[0]}\n")
    own = "--model elsewhere:Implications"
    fitted = command(f"fit data --out own --config own.toml --json {own}").out
    assert json.loads(fitted)["mrr"] > 0.4
    del sys.modules["elsewhere"]
    assert own in command("evaluate own", status=2).err
    assert "elsewhere" not in sys.modules  # The folder alone makes no code run.
    assert "cannot be imported" in command("evaluate own --model elsewhere:Typo", status=2).err
    assert command(f"evaluate own --json {own}").out == fitted
    command(f"add own more.tsv {own}")
    assert "←son─ baby" in command(f"predict own --tail baby --relation mother {own}").out
    for name in ("suggest", "audit", "report"):
        assert command(f"{name} own --top 2 {own}").out
    assert "how two entities are related" in (workspace / "own/report.html").read_text("utf-8")
    assert "no rules" in command(f"rules own {own}", status=2).err


def test_the_tables_resume_where_they_stopped(run, benchmark_graph, workspace):
    arguments = "--quick --teachers rotate"
    first = run("reproduce.py", arguments)
    assert first.err.count("running") == 1 + 3
    assert "tails only" in first.out
    assert re.search(r"rotate +c-rcbm +\S+ \(0.982\) .* \(0.975\)", first.out)
    next(workspace.rglob("rotate_paper_i-dcr_0.json")).unlink()
    second = run("reproduce.py", arguments)
    assert second.err.count("running") == 1
    assert second.out == first.out


def test_the_walkers_tables_resume_where_they_stopped(run, workspace):
    arguments = "--graphs data --models minerva pt-mh --seeds 0 --config quick.toml"
    first = run("reproduce_sce.py", arguments)
    next(workspace.rglob("pt-mh_0.json")).unlink()
    second = run("reproduce_sce.py", arguments)
    assert (first.err.count("running"), second.err.count("running")) == (2, 1)
    assert first.out.partition("Table 5")[0] == second.out.partition("Table 5")[0]
    so_far = run("reproduce_sce.py", f"{arguments} --graphs data umls --seeds 0 1 --no-training")
    assert "running" not in so_far.err
    assert re.search(r"^minerva +1 +[\d.]+ +[\d.]+ +[\d.]+$", so_far.out, re.MULTILINE)
    assert re.search(r"^minerva +\(72.8\) +\(96.8\) +\(82.5\)$", so_far.out, re.MULTILINE)


class TestPrototypeGate(LayerContract):
    layer = PrototypeGate


class TestImplications(ModelContract):
    def make_model(self, graph):
        return Implications(graph, epochs=2)
