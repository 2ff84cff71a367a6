"""What a run writes while it trains: checkpoints, and metrics for CSV and TensorBoard."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from lightning_fabric.loggers import CSVLogger, Logger, TensorBoardLogger

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.training.checkpoints import Checkpoint
from kgreason.training.state import TrainingState
from kgreason.utils import processes

logger = logging.getLogger(__name__)


class Journal:
    """Keeps `checkpoints/MODEL.safetensors` and a new `logs/MODEL/version_N` in `folder`.

    It is a context manager, and deletes the checkpoints if its block ends well.
    """

    def __init__(self, folder: Path, *, resume: bool) -> None:
        self.folder, self.resume = folder, resume
        self._checkpoints: list[Checkpoint] = []
        self._exits = ExitStack()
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
                    self._exits.callback(loggers[1].finalize, "success")
                for step, epoch in enumerate(state.history[written:], start=written + 1):
                    figures = {key: x for key, x in epoch._asdict().items() if x is not None}
                    for output in loggers:
                        output.log_metrics(figures, step)
                        output.save()
            except OSError as error:
                raise InputError(f"{logs}: cannot be written: {error.strerror}") from error
            written = len(state.history)

        return record

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._exits.close()
        if processes.rank() > 0:
            return
        if failure is None:
            for checkpoint in self._checkpoints:
                checkpoint.delete()
        elif failure is KeyboardInterrupt and any(c.path.exists() for c in self._checkpoints):
            logger.warning("stopped; the same command with --resume goes on from the last epoch")
