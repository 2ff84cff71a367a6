"""What several commands take."""

import os
import pkgutil
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from kgreason import io, pipeline
from kgreason.cli.startup import import_library
from kgreason.errors import InputError
from kgreason.memory import set_memory_budget
from kgreason.pipeline.manifest import read_manifest

if TYPE_CHECKING:
    from kgreason.io import ReadOptions
    from kgreason.pipeline import Reasoner

_CLASS = re.compile(r"[\w.]+:[\w.]+")


class RuleFormat(StrEnum):
    prolog = "prolog"
    anyburl = "anyburl"
    datalog = "datalog"


def _saved(folder: Path) -> Path:
    read_manifest(folder)
    return folder


Graph = Annotated[
    str,
    Argument(metavar="GRAPH", help="A benchmark, a file of triples, or a train/valid/test folder."),
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A saved reasoner.", callback=_saved)]
OwnModel = Annotated[
    str | None,
    Option("--model", metavar="MODULE:CLASS", help="The model's class, if it is your own."),
]
Force = Annotated[bool, Option("--force", help="Replace what is there, even if it may be yours.")]
RuleForm = Annotated[RuleFormat, Option("--format", help="The form of the rule file.")]
Seed = Annotated[int | None, Option(metavar="N", help="The random seed.  [default: 0]")]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda or cuda:N.  [default: cpu]")]
Memory = Annotated[
    float | None,
    Option(
        metavar="GIB",
        help="Working memory, beside the graph and the model.  [default: 1, or half of a GPU]",
        callback=set_memory_budget,
    ),
]
Config = Annotated[Path | None, Option(metavar="FILE", help="Settings, in TOML.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
TailOnly = Annotated[bool, Option("--tail-only", help="Rank tails alone, not both directions.")]
Proofs = Annotated[int, Option(metavar="N", min=0, help="Proofs for each answer.")]
Arithmetic = Annotated[
    bool, Option("--arithmetic", help="Show each proof with its points, in place of its reason.")
]
OtherGraph = Annotated[
    str | None, Option("--graph", metavar="GRAPH", help="Reason from this graph's facts instead.")
]

Columns = Annotated[
    str | None,
    Option(metavar="H,R,T", help="The columns of head, relation and tail: labels or positions."),
]
Delimiter = Annotated[str | None, Option(metavar="C", help="What separates the columns.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Labels = Annotated[Path | None, Option(metavar="FILE", help="Names with labels, or a node table.")]
Types = Annotated[Path | None, Option(metavar="FILE", help="Entities with types, or a node table.")]


def reading(**flags: str | Path | None) -> "ReadOptions":
    import_library()
    return io.ReadOptions.checked(flags)


def name_or_class(text: str | None) -> Any:
    """Imports the class of `package.module:Class`. Any other text, and a path, stays as it is."""
    if text is None or not _CLASS.fullmatch(text) or os.path.exists(text):
        return text
    if os.getcwd() not in sys.path:  # As under `python -m`, but it hides no installed package.
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(text)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{text} cannot be imported: {error}") from error


def open_reasoner(
    folder: Path,
    model: str | None,
    device: str | None = None,
    graph: str | None = None,
    options: "ReadOptions | None" = None,
) -> "Reasoner":
    import_library()
    reasoner = pipeline.load(folder, model=name_or_class(model), device=device or "cpu")
    return reasoner if graph is None else reasoner.with_graph(graph, options)
