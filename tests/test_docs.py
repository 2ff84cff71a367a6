import argparse
import copy
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from torch_geometric.nn import ComplEx

import kgreason
from kgreason import pipeline
from kgreason.cli import main
from kgreason.datasets import generate_family
from kgreason.models.registry import DEFAULT_MODELS
from kgreason.pipeline import comparison, fitting, sources
from kgreason.pipeline.settings import gather_settings

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = ["../README.md", *sorted(page.name for page in DOCS.glob("*.md"))]


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def commands(page, program):
    """The arguments of each call of `program`. In a console, only a line with a prompt is one."""
    text = re.sub(r"\\\n", "", (DOCS / page).read_text("utf-8"))
    for language, block in re.findall(r"```(sh|console)\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"^\$ (.*)" if language == "console" else ".+", block, re.MULTILINE):
            for call in re.sub(r"^torchrun .*? -m ", "", line).split(" && "):
                if (words := shlex.split(call, comments=True))[:1] == [program]:
                    yield words[1:]


@pytest.fixture(scope="module")
def quick_fit(quick):
    config = {"paths": {"epochs": 1, "epoch_size": 2048, "hops": 2, "frontier": 24}} | quick
    demo = fitting.fit("demo", config=config)
    assert demo.name == DEFAULT_MODELS[0]

    def fit(*arguments, **options):
        if (arguments, options) == (("demo",), {}):  # Most pages start so.
            return copy.copy(demo)
        brief = {"config": config, "time": options.get("time") and 1}
        return fitting.fit(*arguments, **options | brief)

    return fit


@pytest.fixture
def reader(workspace, monkeypatch, quick_fit, family, write_facts):
    """A reader's folder, with the files that the pages name.

    Every `fit` is quick, and the small family stands in for every benchmark.
    """
    monkeypatch.setattr(sources, "load_benchmark", lambda name: family)
    for module in (kgreason, pipeline, comparison):
        monkeypatch.setattr(module, "fit", quick_fit)
    demo = generate_family().graph
    facts = write_facts(workspace / "facts.tsv", demo.named(demo.triples)).read_text()
    (workspace / "facts.csv").write_text("subject;relation;object\n" + facts.replace("\t", ";"))
    (workspace / "claims.csv").write_text(
        "ada_ford,aunt,ada_ford\n" + facts[: facts.index("\n")].replace("\t", ",")
    )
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


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page, "kgreason"))])
def test_the_commands_run(page, reader, quick_fit, family, monkeypatch, capsys):
    """One process stands in for torchrun."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copy(ROOT / "examples/own_model.py", reader)
    (reader / "new.tsv").write_text("ada_ford\tfriend\tbea_new\n")
    for command in commands(page, "kgreason"):
        if command[1:2] in (["runs/mine"], ["runs/demo"]) and not Path(command[1]).exists():
            quick_fit("facts.csv" if command[1] == "runs/mine" else "demo").save(command[1])
        if "--head" in command and command[1] not in ("runs/mine", "runs/demo"):
            command[command.index("--head") + 1] = family.entity_names[0]
        with pytest.raises(SystemExit) as stop:
            main(command)
        output = capsys.readouterr()
        assert stop.value.code == 0, output.err
        if "--out" in command:
            assert (reader / command[command.index("--out") + 1]).exists()
        else:
            assert output.out


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page, "python"))])
def test_the_long_programs_accept_their_arguments(page, monkeypatch):
    """They take hours as the pages call them. Other tests run each on a small graph."""
    parse = argparse.ArgumentParser.parse_known_args

    def parse_and_stop(parser, *given):
        arguments, unknown = parse(parser, *given)
        assert not unknown
        if config := getattr(arguments, "config", None):
            gather_settings(config)
        raise StopIteration

    monkeypatch.setattr(argparse.ArgumentParser, "parse_known_args", parse_and_stop)
    monkeypatch.chdir(ROOT)
    for command in commands(page, "python"):
        is_module = command[0] == "-m"
        monkeypatch.setattr(sys, "argv", command[is_module:])
        if len(sys.argv) == 1:
            assert find_spec(sys.argv[0]) if is_module else Path(sys.argv[0]).is_file()
            continue
        with pytest.raises(StopIteration):
            (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page, "toml")])
def test_the_sample_configs_are_valid(page):
    for sample in samples(page, "toml"):
        assert gather_settings(tomllib.loads(sample)) != gather_settings({})
