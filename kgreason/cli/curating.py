"""The commands that change what a saved reasoner knows, with no training."""

import json
import os
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kgreason import io, pipeline
from kgreason.cli import text
from kgreason.cli.arguments import (
    Columns,
    Delimiter,
    Folder,
    Force,
    Json,
    Labels,
    OwnModel,
    Sheet,
    Types,
    name_or_class,
    open_reasoner,
    reading,
)
from kgreason.cli.output import Form, Format, Out, choose_format, write
from kgreason.cli.startup import import_library
from kgreason.display import counted
from kgreason.errors import InputError
from kgreason.io.atomic import check_result, write_result

if TYPE_CHECKING:
    from kgreason.pipeline import Reasoner

By = Annotated[str | None, Option(metavar="NAME", help="Who is doing this, for the record.")]


def add(
    folder: Folder,
    file: Annotated[str, Argument(metavar="FILE", help="The new facts.")],
    by: By = None,
    model: OwnModel = None,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    labels: Labels = None,
    types: Types = None,
) -> None:
    """Add facts and entities to a saved reasoner, with no training."""
    options = reading(columns=columns, delimiter=delimiter, sheet=sheet, labels=labels, types=types)
    with _editing(folder, model) as reasoner:
        before = reasoner.num_entities
        facts = reasoner.add(file, options, by=by)
    entities = counted(reasoner.num_entities - before, "entity", "entities")
    print(f"added {counted(facts, 'fact')} and {entities}")


def remove(
    folder: Folder,
    file: Annotated[Path, Argument(metavar="FILE", help="The facts to take out.")],
    by: By = None,
    model: OwnModel = None,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
) -> None:
    """Take facts out of a saved reasoner. Unlike rejected facts, they may be suggested again."""
    options = reading(columns=columns, delimiter=delimiter, sheet=sheet)
    with _editing(folder, model) as reasoner:
        facts = reasoner.remove(file, options, by=by)
    print(f"removed {counted(facts, 'fact')}")


def review(
    folder: Folder,
    file: Annotated[
        Path, Argument(metavar="SHEET", help="From suggest, audit, check or the report.")
    ],
    by: By = None,
    model: OwnModel = None,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
) -> None:
    """Apply a sheet's decision column: accept, reject or blank."""
    options = reading(columns=columns, delimiter=delimiter, sheet=sheet)
    with _editing(folder, model) as reasoner:
        done = reasoner.review(file, options, by=by)
    print(
        f"accepted {counted(done['accepted'], 'new fact')}, "
        f"confirmed {counted(done['confirmed'], 'known one')}, and rejected {done['rejected']}"
    )


def strike(
    folder: Folder,
    rules: Annotated[str, Argument(metavar="RULES", help="A rule file, or one rule in quotes.")],
    undo: Annotated[bool, Option("--undo", help="Let these rules back.")] = False,
    model: OwnModel = None,
) -> None:
    """Bar rules from this model, and from those of later fits."""
    import_library()
    from kgreason.io.rules.reader import parse_rules

    is_text = ":-" in rules and not os.path.exists(rules)
    given = parse_rules(rules.rstrip(". \n") + ".", "the rule") if is_text else rules
    with _editing(folder, model) as reasoner:
        changed = reasoner.strike(given, undo=undo)
    action = "restored" if undo else "struck"
    print(f"{action} {counted(changed, 'rule')}; {len(reasoner.struck)} struck in all")


def label(
    folder: Folder,
    file: Annotated[Path, Argument(metavar="FILE", help="Names with labels, or a node table.")],
    model: OwnModel = None,
) -> None:
    """Give the names of a saved reasoner labels to display."""
    with _editing(folder, model) as reasoner:
        changed = reasoner.label(file)
    print(f"labelled {counted(changed, 'name')}")


def schema(
    folder: Folder,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="An edited schema, whose corrections to keep.")
    ] = None,
    out: Out = None,
    force: Force = False,
    model: OwnModel = None,
) -> None:
    """Write out the schema that was learned from the graph, or take corrections to it."""
    if file is not None and out is not None:
        raise InputError("give either an edited FILE to read, or --out")
    if file is not None:
        with _editing(folder, model) as reasoner:
            reasoner.correct_schema(file)
        print(f"the schema is as {text.inert(str(file))} has it")
    elif out is not None:
        check_result(out, force=force)
        content = open_reasoner(folder, model).schema()
        write_result(out, content.encode(), comment="# {}", force=force)
        print(f"schema in {text.inert(str(out))}")
    else:
        sys.stdout.write(open_reasoner(folder, model).schema())


def origins(
    folder: Folder,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The facts to trace.  [default: all changed]")
    ] = None,
    form: Form = None,
    out: Out = None,
    force: Force = False,
    model: OwnModel = None,
    columns: Columns = None,
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Say who or what put facts into a reasoner, or took them out."""
    form = choose_format(form, as_json, out, force)
    reasoner = open_reasoner(folder, model)
    from kgreason.io.provenance import format_turtle
    from kgreason.pipeline.changes import latest

    changes = reasoner.origins(file, reading(columns=columns, delimiter=delimiter, sheet=sheet))
    true = [change for change in latest(changes).values() if change.truth]
    if form == Format.json:
        content = "".join(json.dumps(change.to_json()) + "\n" for change in changes)
    elif form == Format.nt:
        content = io.format_ntriples(change.fact for change in true)
    elif form == Format.ttl:
        last = set(true)
        content = format_turtle(x.to_json() | {"asserted": x in last} for x in changes)
    elif form == Format.csv:
        content = io.format_csv(*text.change_rows(changes))
    else:
        content = text.format_changes(changes, reasoner.labels) + "\n"
    write(content, form, out, force, counted(len(changes), "entry", "entries"))


def _editing(folder: Path, model: str | None) -> AbstractContextManager["Reasoner"]:
    import_library()
    return pipeline.editing(folder, model=name_or_class(model))
