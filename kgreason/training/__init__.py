"""One training loop for every model."""

from kgreason.training.journal import Journal
from kgreason.training.launch import join_processes
from kgreason.training.loop import calibrate, train
from kgreason.training.state import Epoch

__all__ = ["Epoch", "Journal", "calibrate", "join_processes", "train"]
