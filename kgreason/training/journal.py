"""What a run writes while it trains: checkpoints, and metrics for CSV and TensorBoard."""

import logging
from collections.abc import Callable
from pathlib import Path

from lightning_fabric.loggers import CSVLogger, Logger, TensorBoardLogger

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.training.checkpoints import Checkpoint
from kgreason.training.state import TrainingState

logger = logging.getLogger(__name__)


class Journal:
    """Keeps `checkpoints/MODEL.safetensors` and a new `logs/MODEL/version_N` in `folder`."""

    def __init__(self, folder: Path, *, resume: bool) -> None:
        self.folder, self.resume = folder, resume
        self._checkpoints: list[Checkpoint] = []
        if resume and not any(folder.glob("checkpoints/*.safetensors")):
            logger.warning("%s has no checkpoint, so training starts from the beginning", folder)

    def open(self, name: str, state: TrainingState, graph: KnowledgeGraph) -> Callable[[], None]:
        """Brings `state` up to its checkpoint, and returns what to call after each epoch."""
        if any(earlier.path.stem == name for earlier in self._checkpoints):
            name += "-again"
        checkpoint = Checkpoint(self.folder / f"checkpoints/{name}.safetensors", state, graph)
        checkpoint.start(resume=self.resume)
        self._checkpoints.append(checkpoint)
        logs, written = self.folder / "logs", 0
        loggers: list[Logger] = []

        def record() -> None:
            nonlocal written
            checkpoint.save()
            try:
                if not loggers:
                    table = CSVLogger(logs, name)
                    loggers.extend([table, TensorBoardLogger(logs, name, table.version)])
                for output in loggers:
                    for step, epoch in enumerate(state.history[written:], start=written + 1):
                        figures = {k: x for k, x in epoch._asdict().items() if x is not None}
                        output.log_metrics(figures, step)
                    output.finalize("success")
            except OSError as error:
                raise InputError(f"{logs}: cannot be written: {error.strerror}") from error
            written = len(state.history)

        return record

    @property
    def can_resume(self) -> bool:
        return any(checkpoint.path.exists() for checkpoint in self._checkpoints)

    def close(self) -> None:
        """Deletes the checkpoints, once the result is safe."""
        for checkpoint in self._checkpoints:
            checkpoint.delete()
