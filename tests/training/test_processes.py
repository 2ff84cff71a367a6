import subprocess
import sys

import pytest
import torch

import kgreason
from tests.training import worker


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launcher, *loopback, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    killed = torchrun(worker.__file__, "first", folder)
    assert "SIGKILL" in killed.stderr, killed.stderr
    return folder


def test_two_processes_give_the_rules_gradients_and_metrics_of_one(folder):
    alone = worker.measure()
    for shared in (torch.load(folder / f"{rank}.pt") for rank in (0, 1)):
        assert (shared["rules"], shared["bank"]) == (alone["rules"], alone["bank"])
        assert shared["metrics"] == pytest.approx(alone["metrics"])
        for key in ("weights", "gradients"):
            torch.testing.assert_close(shared[key], alone[key], atol=1e-4, rtol=1e-3)


def test_with_a_time_budget_all_processes_stop_together(folder):
    first, second = (torch.load(folder / f"{rank}.pt")["timed"] for rank in (0, 1))
    assert first[0] > 1
    torch.testing.assert_close(first, second)


def test_a_run_whose_worker_was_killed_resumes(folder):
    assert (folder / "broken/checkpoints/additive.safetensors").exists()
    again = torchrun(worker.__file__, "again", folder)
    assert again.returncode == 0, again.stderr
    resumed, unbroken = (kgreason.load(folder / name) for name in ("broken", "unbroken"))
    assert resumed.history == unbroken.history
    torch.testing.assert_close(
        resumed.model.state_dict(), unbroken.model.state_dict(), atol=0, rtol=0
    )


def test_the_command_fits_the_default_model(tmp_path, family, write_facts):
    """Unlike the worker, it comes to its folder before it has joined the other process."""
    facts = write_facts(tmp_path / "facts.tsv", family.named(family.triples))
    (config := tmp_path / "short.toml").write_text("paths = {epochs = 2, epoch_size = 256}")
    run = torchrun("-m", "kgreason", "fit", facts, "--config", config, "--out", tmp_path / "run")
    assert run.returncode == 0, run.stderr
    saved = kgreason.load(tmp_path / "run")
    assert saved.name == "paths"
    assert f"{saved.evaluate().mrr:.4f}" in run.stdout
