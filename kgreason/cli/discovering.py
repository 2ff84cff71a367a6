"""The commands that search a whole graph."""

import json
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kgreason.cli import text
from kgreason.cli.arguments import (
    Device,
    Folder,
    Force,
    Json,
    Memory,
    OwnModel,
    Proofs,
    open_reasoner,
)
from kgreason.defaults import MEMORY_GIB, SUGGESTION_BUDGET
from kgreason.errors import InputError

if TYPE_CHECKING:
    from kgreason.pipeline import Finding


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    nt = "nt"


Relation = Annotated[str | None, Option(metavar="R", help="Only the facts of R.")]
Top = Annotated[int, Option(metavar="K", min=1, help="How many facts to list.")]
Form = Annotated[
    Format | None,
    Option("--format", help="nt is N-Triples.  [default: by the name of --out, else table]"),
]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write to this file.")]
Budget = Annotated[int, Option(metavar="N", min=1, help="The most queries to ask.")]


def suggest(
    folder: Folder,
    relation: Relation = None,
    top: Top = 20,
    proofs: Proofs = 1,
    form: Form = None,
    out: Out = None,
    force: Force = False,
    budget: Budget = SUGGESTION_BUDGET,
    model: OwnModel = None,
    device: Device = None,
    memory: Memory = MEMORY_GIB,
    as_json: Json = False,
) -> None:
    """List the most probable missing facts, with their proofs."""
    form = _format(form, as_json, out, force)
    found = open_reasoner(folder, model, device).suggest(
        relation, top=top, proofs=proofs, budget=budget
    )
    _write(found, form, out, force, text.SUGGESTION_COLUMNS, "no new fact can be proved")


def audit(
    folder: Folder,
    relation: Relation = None,
    top: Top = 20,
    proofs: Proofs = 1,
    form: Form = None,
    out: Out = None,
    force: Force = False,
    model: OwnModel = None,
    device: Device = None,
    memory: Memory = MEMORY_GIB,
    as_json: Json = False,
) -> None:
    """List the facts that the rest of the graph supports least or contradicts most."""
    form = _format(form, as_json, out, force)
    found = open_reasoner(folder, model, device).audit(relation, top=top, proofs=proofs)
    _write(found, form, out, force, text.SUSPECT_COLUMNS, "no fact is in doubt")


def _format(form: Format | None, as_json: bool, out: Path | None, force: bool) -> Format:
    """The format to write. It also checks `out`, before the long search."""
    if as_json and form not in (None, Format.json):
        raise InputError(f"--json goes without --format {form}")
    form = Format.json if as_json else form
    if out is None:
        return form or Format.table
    from kgreason.io.atomic import check_result

    check_result(out, force=force)
    suffixes = {".txt": "table", ".csv": "csv", ".json": "json", ".jsonl": "json", ".nt": "nt"}
    if form is None and out.suffix.lower() not in suffixes:
        raise InputError(f"{out}: end the name in {', '.join(suffixes)}, or give --format")
    return form or Format(suffixes[out.suffix.lower()])


def _write(
    found: Sequence["Finding"],
    form: Format,
    out: Path | None,
    force: bool,
    columns: list[str],
    if_none: str,
) -> None:
    from kgreason import io
    from kgreason.io.atomic import write_result

    if form == Format.csv:
        content = io.format_csv(*text.finding_rows(found, columns))
    elif form == Format.nt:
        content = io.format_ntriples(finding.fact for finding in found)
    elif form == Format.json:
        content = "".join(json.dumps(finding.to_json()) + "\n" for finding in found)
    else:
        content = (text.format_findings(found) or if_none) + "\n"
    if out is None:
        sys.stdout.write(content)
    else:  # Without a byte-order mark, Excel takes a CSV file for Windows-1252.
        write_result(
            out, content.encode("utf-8-sig" if form == Format.csv else "utf-8"), force=force
        )
        print(f"{len(found)} facts in {text.inert(str(out))}", file=sys.stderr)
