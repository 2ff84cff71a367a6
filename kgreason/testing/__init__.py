"""The tests that every model passes, for pytest to run on a model of your own."""

import pytest

pytest.register_assert_rewrite("kgreason.testing.contract")

from kgreason.testing.contract import LayerContract, ModelContract, dense  # noqa: E402

__all__ = ["LayerContract", "ModelContract", "dense"]
