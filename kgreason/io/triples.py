"""One file of facts, in whichever form it has."""

import logging
import re
from pathlib import Path

from kgreason.data import NamedTriple
from kgreason.data.encoding import CodedTriples
from kgreason.errors import InputError
from kgreason.io import workbook
from kgreason.io.binary import StrPath, read_bytes
from kgreason.io.columnar import read_columns
from kgreason.io.frames import is_parquet, parquet_frame, read_frame
from kgreason.io.limits import check_lines
from kgreason.io.openke import looks_like_openke, read_openke
from kgreason.io.options import ReadOptions
from kgreason.io.prolog import looks_like_prolog, parse_facts
from kgreason.io.rdf import looks_like_rdf, read_rdf
from kgreason.io.reading import Reading
from kgreason.io.table import Table
from kgreason.io.text import Decoded, decode, excerpt

logger = logging.getLogger(__name__)

# A line of each of these could pass for three columns.
_OTHER_FORMS = {
    "HTML": r"(?i:<!doctype\s+html|<html[\s>])",
    "JSON": r"""[\[{] *+(["'\[{][^\t\n]*+)?$""",
    "a list of tuples": r"[(\[][^()\[\]\t\n,]*+,[^()\[\]\t\n]*+[)\]],? *+$",
}
_ENOUGH_TO_TELL = 100
# Below this many characters, reading row by row is fast enough.
_COLUMNAR_FROM = 1_000_000


def read_triples(path: StrPath, options: ReadOptions | None = None) -> list[NamedTriple]:
    """The facts of a file, in order and with their repeats.

    Raises:
        InputError: the file is in an unknown form, has a faulty row, or holds no facts.
    """
    return list(read_file(path, options or ReadOptions()).facts)


def read_file(path: StrPath, options: ReadOptions, *, held_out: bool = False) -> Reading:
    """One file. That of a `held_out` split may have a header or a count, and no facts."""
    data, source = read_bytes(path), str(path)
    if data.startswith(workbook.MAGIC):
        reading = workbook.read_workbook(data, source, options)
    elif is_parquet(data):
        reading = read_frame(parquet_frame(data, source), source, options, "Parquet")
    else:
        reading = parse_text(decode(data, source), source, options)
    if len(reading.facts) or not held_out:
        check_facts(reading, source, options)
    return reading


def parse_text(content: Decoded, source: str, options: ReadOptions) -> Reading:
    """The facts of a text file at the path `source`. With a `delimiter`, it is a table."""
    text = content.opening
    if options.delimiter is None:
        if looks_like_rdf(text, source):
            return read_rdf(content, source)
        if options.columns is None and looks_like_openke(text, source):
            return read_openke(content, Path(source))
        for form, start in _OTHER_FORMS.items():
            if re.match(rf"(?:\s+|#.*)*+(?:{start})", text, re.MULTILINE):
                raise InputError(
                    f"{source}: this looks like {form}; save it as a table of head, relation and "
                    "tail, or use --delimiter if it is one"
                )
        check_lines(text, source)
        if looks_like_prolog(text):
            check_lines(content.text, source)
            facts = CodedTriples.of(parse_facts(content.text, source))
            return Reading(facts, f"Prolog facts, {content.encoding}")

    table = Table(content, source, options)
    columns = read_columns(table) if len(content.raw) >= _COLUMNAR_FROM else None
    return Reading(
        columns or CodedTriples.of(triple for _, triple in table.rows()),
        f"{table.dialect.name}-separated text, {content.encoding}; {table.layout.describe()}",
        flags=("columns", "delimiter"),
    )


def check_facts(reading: Reading, source: str, options: ReadOptions) -> None:
    """Raises `InputError` for no facts, and looks for signs that a table was misread."""
    facts = reading.facts
    if not len(facts):
        raise InputError(f"{source}: the file holds no facts")
    if "columns" in reading.flags:
        _check_first_row(facts, source)
        if options.columns is None and len(facts) >= _ENOUGH_TO_TELL:
            _check_column_order(facts, source)


def _check_first_row(facts: CodedTriples, source: str) -> None:
    """A header in unknown words is a fact whose names, its relation too, occur nowhere else."""
    (head, relation, tail), rest = facts.ids[0], facts.ids[1:]
    if len(rest) < 5 * len(facts.relations) or (rest[:, 1] == relation).any():
        return
    if not ((rest[:, ::2] == head) | (rest[:, ::2] == tail)).any():
        logger.warning(
            "%s: no other row has the names of the first fact; if it is a header, use --columns %s",
            source,
            excerpt(",".join(next(iter(facts)))),
        )


def _check_column_order(facts: CodedTriples, source: str) -> None:
    relations = len(facts.relations)
    if 4 * relations <= len(facts.entities):  # Neither test below can hold.
        return
    heads, tails = (int(facts.ids[:, i].bincount().count_nonzero()) for i in (0, 2))
    found = f"{source}: the relation column has {relations} distinct values in {len(facts)} rows"
    advice = "state the order with --columns, such as --columns head,tail,relation"
    if relations > 0.9 * len(facts):
        raise InputError(f"{found}, so it hardly holds relations; {advice}")
    if relations > 4 * min(heads, tails) and 2 * relations > max(heads, tails):
        logger.warning("%s, and another column only %d; %s", found, min(heads, tails), advice)
