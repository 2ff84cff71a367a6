import functools
import os

import pytest

from kgreason.datasets import load_benchmark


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
