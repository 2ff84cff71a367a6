import copy
import re
import shlex
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from torch_geometric.nn import ComplEx

import kgreason
from kgreason import pipeline
from kgreason.cli import main
from kgreason.datasets import generate_family
from kgreason.pipeline import fitting
from kgreason.pipeline.settings import gather_settings

DOCS = Path(__file__).parents[1] / "docs"
PAGES = sorted(page.name for page in DOCS.glob("*.md"))


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def quick_fit(quick):
    demo = fitting.fit("demo", config=quick)

    def fit(*arguments, **options):
        if (arguments, options) == (("demo",), {}):  # Most pages start so.
            return copy.copy(demo)
        return fitting.fit(*arguments, **options | {"config": quick})

    return fit


@pytest.fixture
def reader(workspace, monkeypatch, quick_fit, write_facts):
    """A reader's folder, with the files that the pages name. Every `fit` is quick."""
    for module in (kgreason, pipeline):
        monkeypatch.setattr(module, "fit", quick_fit)
    demo = generate_family().graph
    facts = write_facts(workspace / "facts.tsv", demo.named(demo.triples)).read_text()
    (workspace / "facts.csv").write_text("subject;relation;object\n" + facts.replace("\t", ";"))
    (amie,) = (text for text in samples("rule-files.md", "text") if "Head Coverage" in text)
    (workspace / "amie-output.tsv").write_text(amie.replace("⇥", "\t"))
    return workspace


@pytest.fixture
def other_models(family, tmp_path, monkeypatch):
    """What a reader has from PyG and PyKEEN."""
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path / "pystow"))
    models, triples = (pytest.importorskip(f"pykeen.{name}") for name in ("models", "triples"))
    training = triples.TriplesFactory.from_labeled_triples(np.array(family.named(family.triples)))
    model = models.DistMult(triples_factory=training, embedding_dim=8, random_seed=0)
    return {
        "graph": family,
        "kge_model": ComplEx(family.num_entities, family.num_relations, 8),
        "result": SimpleNamespace(model=model, training=training),
    }


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page, "python")])
def test_the_python_samples_run(page, reader, request, capsys):
    code = "\n".join(samples(page, "python"))
    if "load_benchmark(" in code:
        request.getfixturevalue("benchmark_graph")  # Skips, where it would download.
    given = request.getfixturevalue("other_models") if "kge_model" in code else {}
    exec(compile(code, f"the samples of {page}", "exec"), {"__name__": __name__} | given)
    printed = capsys.readouterr().out
    assert bool(printed) == ("print(" in code)
    if printed and "proofs[0]" in code:
        assert re.search(r"\w+\(\w+,\w+\)  [\d.]+  by ", printed)


def test_the_commands_of_the_quick_start_run(reader, capsys):
    lines = "".join(samples("quick-start.md", "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("kgreason ")]
    assert {"fit", "suggest", "report"} <= {command[1] for command in commands}
    for command in commands:
        with pytest.raises(SystemExit) as stop:
            main(command[1:])
        output = capsys.readouterr()
        assert stop.value.code == 0, output.err
        if "--out" in command:
            assert (reader / command[command.index("--out") + 1]).exists()
        else:
            assert output.out.count("\n") > 2


def test_the_sample_config_is_valid():
    (sample,) = samples("usage.md", "toml")
    assert gather_settings(tomllib.loads(sample)).sections["student"]["hops"] == 2
