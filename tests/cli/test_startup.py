"""What a command imports, in a process of its own."""

import os
import subprocess
import sys

import pytest


def process(*arguments):
    """Its result, and the modules that it imported."""
    command = [sys.executable, "-X", "importtime", *arguments]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, capture_output=True, text=True, env=buffered)
    # `import_module` leaves no line for a package, but the parts of that do.
    names = [line.rpartition("|")[2].strip().split(".") for line in done.stderr.splitlines()]
    return done, {".".join(name[:depth]) for name in names for depth in (1, 2)}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--help", "predict"),
        ("predict model --top 0", "--top"),
        ("predict model --head a", "give --relation"),
        ("add absent facts.tsv", "there is no such folder"),
        ("suggest model --out a.doc", "end the name in"),
        ("audit model --json --format csv", "goes without"),
        ("report model --out quick.toml", "may hold work of yours"),
        ("rules model --out quick.toml", "may hold work of yours"),
        ("mine data --out quick.toml", "may hold work of yours"),
    ],
)
def test_help_and_wrong_arguments_need_no_torch(run, command, message):
    done, modules = process("-m", "kgreason", *command.split())
    assert message in done.stdout + done.stderr
    assert done.returncode == (0 if command == "--help" else 2)
    assert "typer" in modules
    assert "torch" not in modules


def test_a_query_imports_only_what_it_needs_and_has_the_usual_answer(run, family):
    head, relation, _ = family.named(family.test_triples)[0]
    command = f"predict model --head {head} --relation {relation}"
    done, modules = process("-m", "kgreason", *command.split())
    assert done.stdout == run(command).out
    assert "torch_geometric.nn" in modules
    unused = "torch._dynamo torch_geometric.datasets sympy pandas networkx matplotlib tensorboardX"
    assert not modules.intersection(unused.split())


def test_what_a_command_leaves_out_still_loads_at_its_first_use():
    code = """
import builtins, gc, sys
from kgreason.cli.startup import import_library
plain = builtins.__import__
import_library()
assert gc.isenabled() and builtins.__import__ is plain and "torch._dynamo" not in sys.modules
import torch, torch_geometric
assert torch_geometric.is_torch_instance(torch.nn.ReLU(), torch.nn.ReLU)
assert torch_geometric.datasets.KarateClub()[0].num_nodes == 34
"""
    done, _ = process("-c", code)
    assert done.returncode == 0, done.stderr[-2000:]


def test_exit_handlers_run_and_a_users_open_file_is_written(run, reasoner, workspace):
    cls = type(reasoner.model)
    (workspace / "own.py").write_text(f"""
from {cls.__module__} import {cls.__name__} as Model
log = open("log", "w")
log.write("never closed")
def in_a_cycle(): return log
""")
    code = "import atexit; atexit.register(print, 'handled'); import kgreason.__main__"
    done, _ = process("-c", code, "origins", "model", "--model", "own:Model")
    assert (done.returncode, done.stdout) == (0, "nothing is on record\nhandled\n")
    assert (workspace / "log").read_text() == "never closed"
