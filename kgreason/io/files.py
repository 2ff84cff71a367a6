"""One file, in whichever form it has."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from kgreason.data import NamedTriple
from kgreason.errors import InputError
from kgreason.io import parquet, workbook
from kgreason.io.binary import StrPath, first_bytes, open_unpacked
from kgreason.io.columns import Shape, parse_columns
from kgreason.io.delimited import read_delimited
from kgreason.io.facts import Facts, check_plausible, find_facts, namer
from kgreason.io.folders import open_parts, parquet_parts
from kgreason.io.limits import check_lines
from kgreason.io.openke import looks_like_openke, read_openke
from kgreason.io.options import ReadOptions
from kgreason.io.parts import gather_facts
from kgreason.io.prolog import looks_like_prolog, parse_facts
from kgreason.io.rdf import looks_like_rdf, read_rdf
from kgreason.io.table import Table
from kgreason.io.text import Decoded, decode

logger = logging.getLogger(__name__)

NamedQuery = tuple[str | None, str, str | None]

_SAVE = "save it as a table of head, relation and tail, or use --delimiter if it is one"
# A line of each of these could pass for three columns.
_OTHER_FORMS = {
    f"HTML; {_SAVE}": r"(?i:<!doctype\s+html|<html[\s>])",
    f"JSON with no @context; {_SAVE}": r"""[\[{] *+(["'\[{][^\t\n]*+)?$""",
    f"a list of tuples; {_SAVE}": r"[(\[][^()\[\]\t\n,]*+,[^()\[\]\t\n]*+[)\]],? *+$",
    "an OBO ontology; download its .owl form, or make one: robot convert -i IN.obo -o OUT.owl": (
        r"format-version:|\[Term\]\s*^id:"
    ),
}


class Row(NamedTuple):
    """One row of a file of facts.

    Attributes:
        is_false: the row is negated, rejected, or labelled -1 or 0.
        place: the file and the line, for a message.
        cells: the text in its further columns, by their labels in lower case.
    """

    fact: NamedTriple
    is_false: bool
    place: str
    cells: dict[str, str]


def read_rows(path: StrPath, options: ReadOptions | None = None) -> list[Row]:
    """Every row of a file, in order. A file with nothing but a header has none."""
    return rows_of(read_facts(path, options or ReadOptions(), keep_cells=True))


def rows_of(facts: Facts) -> list[Row]:
    table, layout, rows = facts.table, facts.layout, []
    name = namer(table, layout)
    further = {
        x.casefold(): i for i, x in enumerate(layout.header) if x and i not in layout.columns
    }
    for fact, is_false, (number, cells) in zip(
        facts.stated, facts.is_false.tolist(), table.rows(facts.positions), strict=True
    ):
        texts = dict(zip(further, name([cells[i] for i in further.values()]), strict=True))
        rows.append(Row(fact, is_false, table.at(number), texts))
    return rows


def read_triples(path: StrPath, options: ReadOptions | None = None) -> list[NamedTriple]:
    """The facts that a file gives as true, in order and with their repeats.

    Raises:
        InputError: the file is in an unknown form, has a faulty row, or holds no facts.
    """
    facts = read_facts(path, options or ReadOptions())
    if not len(facts.stated):
        raise InputError(f"{path}: the file holds no facts")
    if denied := facts.is_false.sum():
        logger.warning("%s: %d rows are marked as false, and are left out", path, denied)
    return list(facts.true)


def read_queries(path: StrPath, options: ReadOptions | None = None) -> list[NamedQuery]:
    """One query for each row `head⇥relation⇥tail`, in order. An entity `?` becomes None."""
    options = options or ReadOptions()
    shape, queries = parse_columns(options.columns), []
    facts = gather_facts(read_table(path, shape, options), shape)
    for number, (head, relation, tail) in zip(
        facts.table.cells.index[facts.positions], facts.stated, strict=True
    ):
        if relation == "?":
            raise facts.table.error(number, "the relation must be given; only an entity can be '?'")
        if head == tail == "?":
            raise facts.table.error(number, "the head and the tail are both '?'; give one of them")
        queries.append((None if head == "?" else head, relation, None if tail == "?" else tail))
    if not queries:
        raise InputError(f"{path}: the file holds no queries")
    return queries


def read_facts(
    path: StrPath, options: ReadOptions, like: Facts | None = None, *, keep_cells: bool = False
) -> Facts:
    """One file's facts.

    Args:
        like: a `.triples` file has its columns in the order of this one.
        keep_cells: keep the text of all further columns, for `rows_of`.
    """
    shape = parse_columns(options.columns)
    facts = gather_facts(read_table(path, shape, options), shape, keep_cells=keep_cells)
    table = facts.table
    is_sparql = any(label[:1] == "?" for label in facts.layout.header)
    if is_sparql and any(name[:1] == "<" for name in facts.stated.relations):
        # The results of a query have their cells spelled as in Turtle.
        turtle = "".join(f"{head} {relation} {tail} .\n" for head, relation, tail in facts.stated)
        results = decode(("\n" * (facts.layout.start - 1) + turtle).encode(), table.source)
        facts = find_facts(read_rdf(results), shape)
        facts.table.flags = table.flags
    elif _may_be_reordered(facts) and not shape.is_chosen:
        order = like.layout.columns if like and _may_be_reordered(like) else _order(facts)
        facts = find_facts(table, shape := Shape(positions=order))
    check_plausible(facts, shape)
    return facts


def read_table(path: StrPath, shape: Shape, options: ReadOptions) -> Iterator[Table]:
    """The table in a file or in a folder of Parquet files, in one or more parts."""
    if os.path.isdir(path) and (names := parquet_parts(Path(path))):
        yield from parquet.read_parquet(open_parts(Path(path), names), str(path), shape)
    else:
        with open_unpacked(path) as stream:
            yield from parse_table(stream, str(path), shape, options)


def parse_table(
    stream: IO[bytes], source: str, shape: Shape, options: ReadOptions
) -> Iterator[Table]:
    """As `read_table`, for the unpacked `stream` of the file at the path `source`."""
    if (start := first_bytes(stream)).startswith(workbook.MAGIC):
        return iter([workbook.read_workbook(stream.read(), source, shape, options.sheet)])
    if start.startswith(parquet.MAGIC):
        return parquet.read_parquet([("", stream)], source, shape)
    content = Decoded(stream, source)
    if options.delimiter is None and shape.width == 3 and (table := _undelimited(content, shape)):
        return iter([table])
    return read_delimited(content, shape, options.delimiter)


def _undelimited(content: Decoded, shape: Shape) -> Table | None:
    """The table of `content`, unless it is delimited text."""
    text, source = content.opening, content.source
    if looks_like_rdf(content):
        return read_rdf(content)
    if not shape.is_chosen and looks_like_openke(text, source):
        return read_openke(content, Path(source))
    for form, start in _OTHER_FORMS.items():
        if re.match(rf"(?:\s+|#.*)*+(?:{start})", text, re.MULTILINE):
            raise InputError(f"{source}: this looks like {form}")
    check_lines(text, source)
    if not looks_like_prolog(text):
        return None
    check_lines(content.text, source)
    facts = list(parse_facts(content.text, source))
    return Table.of_facts(facts, source, f"Prolog facts, {content.encoding}")


def _may_be_reordered(facts: Facts) -> bool:
    is_named_so = re.search(r"(?i)\.triples(\.\w+)?$", facts.table.source)
    return bool(is_named_so and not facts.layout.header and len(facts.stated))


def _order(facts: Facts) -> tuple[int, ...]:
    """Multi-Hop's `.triples` have head, tail, relation, and others the usual order.

    The tails are the column that shares more names with the heads, or else that has more names.
    """
    head, second, third = facts.layout.columns
    entities, ids = facts.stated.entities, facts.stated.ids
    heads, tails = ({entities[i] for i in ids[:, end].unique().tolist()} for end in (0, 2))
    others = set(facts.stated.relations), tails
    first, last = ((len(names & heads), len(names)) for names in others)
    if first == last:
        raise InputError(
            f"{facts.table.source}: the order of the columns is not clear; "
            "give --columns head,tail,relation or --columns head,relation,tail"
        )
    return (head, third, second) if first > last else (head, second, third)
