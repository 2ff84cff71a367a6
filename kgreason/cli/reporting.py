"""The command that writes the HTML report."""

from pathlib import Path
from typing import Annotated

from typer import Option

from kgreason import viz
from kgreason.cli import text
from kgreason.cli.arguments import (
    Arithmetic,
    Device,
    Folder,
    Force,
    Memory,
    OwnModel,
    open_reasoner,
)
from kgreason.cli.discovering import Budget
from kgreason.defaults import SUGGESTION_BUDGET
from kgreason.io.atomic import check_result


def report(
    folder: Folder,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write it.  [default: DIR/report.html]")
    ] = None,
    title: Annotated[
        str | None, Option(metavar="TEXT", help="The page's heading.  [default: DIR's name]")
    ] = None,
    top: Annotated[int, Option(metavar="K", min=1, help="How many suggestions to draw.")] = 20,
    budget: Budget = SUGGESTION_BUDGET,
    arithmetic: Arithmetic = False,
    force: Force = False,
    model: OwnModel = None,
    device: Device = None,
    memory: Memory = None,
) -> None:
    """Write one offline HTML page: suggestions with drawn proofs, metrics and rules."""
    out = out or folder / "report.html"
    check_result(out, force=force)
    reasoner = open_reasoner(folder, model, device)
    title = title or folder.resolve().name
    viz.write_report(
        reasoner, out, title=title, top=top, budget=budget, arithmetic=arithmetic, force=force
    )
    print(f"report in {text.inert(str(out))}")
