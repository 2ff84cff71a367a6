"""What several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kgreason.memory import set_memory_budget

if TYPE_CHECKING:
    from kgreason.io import ReadOptions
    from kgreason.pipeline import Reasoner


Graph = Annotated[
    str,
    Argument(metavar="GRAPH", help="A benchmark, a file of triples, or a train/valid/test folder."),
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A saved reasoner.")]
Seed = Annotated[int | None, Option(metavar="N", help="The random seed.  [default: 0]")]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda or cuda:N.  [default: cpu]")]
Memory = Annotated[
    float,
    Option(
        metavar="GIB",
        help="Working memory, beside the graph and the model.",
        callback=set_memory_budget,
    ),
]
Config = Annotated[Path | None, Option(metavar="FILE", help="Settings, in TOML.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
TailOnly = Annotated[bool, Option("--tail-only", help="Rank tails alone, not both directions.")]
Proofs = Annotated[int, Option(metavar="N", min=0, help="Proofs for each answer.")]
OtherGraph = Annotated[
    str | None, Option("--graph", metavar="GRAPH", help="Reason from this graph's facts instead.")
]

Columns = Annotated[
    str | None,
    Option(metavar="H,R,T", help="The columns of head, relation and tail: labels or positions."),
]
Delimiter = Annotated[str | None, Option(metavar="C", help="What separates the columns.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Labels = Annotated[Path | None, Option(metavar="FILE", help="Two columns: name, display label.")]
Types = Annotated[Path | None, Option(metavar="FILE", help="Two columns: entity, type.")]


def reading(**flags: str | Path | None) -> "ReadOptions":
    from kgreason.io import ReadOptions

    return ReadOptions.checked(flags)


def open_reasoner(
    folder: Path, device: str | None, graph: str | None = None, options: "ReadOptions | None" = None
) -> "Reasoner":
    from kgreason import pipeline

    reasoner = pipeline.load(folder, device=device or "cpu")
    return reasoner if graph is None else reasoner.with_graph(graph, options)
