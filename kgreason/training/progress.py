"""Progress of a training run, on standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

logger = logging.getLogger(__name__)


@contextmanager
def progress_bar(name: str, steps: int, show: bool) -> Iterator[Callable[[int, str], None]]:
    """Yields `update(step, status)` for a bar over the `steps` of one epoch.

    Outside a terminal there is no bar, and each new status is logged.
    """
    console = Console(stderr=True)
    live = show and (console.is_terminal or console.is_jupyter)
    text = TextColumn("{task.description}", markup=False)
    columns = text, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not live, redirect_stdout=False
    ) as progress:
        task = progress.add_task(name, total=steps)
        logged = ""

        def update(step: int, status: str) -> None:
            nonlocal logged
            progress.update(task, completed=step, description=f"{name}: {status or 'epoch 1'}")
            if show and not live and status != logged:
                logger.info("%s: %s", name, logged := status)

        yield update
