import functools
import os
from types import SimpleNamespace

import pytest
import torch

import kgreason
from kgreason.datasets import generate_family, load_benchmark


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGREASON_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def benchmark_graph():
    if not os.environ.get("KGREASON_MIRROR"):
        pytest.skip("the tests download nothing: set KGREASON_MIRROR to a copy of the benchmarks")
    return functools.cache(load_benchmark)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def quick():
    """Settings that train in a second."""
    return {
        "embedding": {"dim": 16, "epochs": 4, "batch_size": 128},
        "mining": {"max_length": 2, "rules_per_relation": 24},
        "student": {"epochs": 1},
        "additive": {"epochs": 2, "batch_size": 64},
        "walker": {"dim": 16, "epochs": 2, "rollouts": 4, "beam": 16, "hops": 2},
    }


@pytest.fixture(scope="session")
def family():
    return generate_family(48, generations=3).graph


@pytest.fixture(scope="session")
def reasoner(family, quick):
    return kgreason.fit(family, config=quick)


@pytest.fixture(scope="session")
def gated(family, quick):
    return kgreason.fit(family, model="g-rcbm", config=quick)


@pytest.fixture(scope="session")
def write_facts():
    def write(path, facts):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join("\t".join(fact) + "\n" for fact in facts), encoding="utf-8")
        return path

    return write


@pytest.fixture
def workspace(tmp_path, monkeypatch, family, quick, write_facts):
    """The working folder, with the family's splits in `data` and the settings `quick.toml`."""
    monkeypatch.chdir(tmp_path)
    splits = {"train": family.triples, "valid": family.valid_triples, "test": family.test_triples}
    for name, triples in splits.items():
        write_facts(tmp_path / f"data/{name}.txt", family.named(triples))
    lines = [f"{part}.{key} = {value}" for part in quick for key, value in quick[part].items()]
    (tmp_path / "quick.toml").write_text("\n".join(lines))
    return tmp_path


@pytest.fixture
def memory_budget():
    yield kgreason.set_memory_budget
    kgreason.set_memory_budget()


@pytest.fixture
def clock(monkeypatch):
    """The made-up time `clock.now`, for all that a time limit governs."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("kgreason.training.budget.working_time", lambda: clock.now)
    return clock
