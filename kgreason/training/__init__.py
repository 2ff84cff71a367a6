"""One training loop for every model."""

from kgreason.training.loop import Epoch, calibrate, train

__all__ = ["Epoch", "calibrate", "train"]
