"""Asking a model, whatever state it is in."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from kgreason.utils.precision import scoring


@contextmanager
def evaluating(*models: torch.nn.Module | None) -> Iterator[None]:
    """A context of `scoring`, in which the `models` are in evaluation mode."""
    modes = [(model, model.training) for model in models if model is not None]
    try:
        for model, _ in modes:
            model.eval()
        with scoring():
            yield
    finally:
        for model, was_training in modes:
            model.train(was_training)
