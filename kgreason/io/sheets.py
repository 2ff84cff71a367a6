"""Lists of facts that go to a spreadsheet, and come back with a decision in each row."""

import hashlib
import logging
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

from kgreason.errors import InputError
from kgreason.io.columns import parse_columns
from kgreason.io.facts import Facts, find_facts
from kgreason.io.files import Row, read_facts
from kgreason.io.objects import read_object
from kgreason.io.options import ReadOptions
from kgreason.io.text import excerpt

logger = logging.getLogger(__name__)

DECISION, KEY = "decision", "key"

_WORDS = {"accept": True, "accepted": True, "reject": False, "rejected": False, "": None}
_PLAIN = re.compile(r"[A-Za-z_][\w./:#-]*( [\w./:#-]+)*", re.ASCII)
_TRUTH = re.compile(r"(?i)true|false|wahr|falsch|vrai|faux|verdade(i?)ro|vero|falso|(on)?waar")
# Plain names that a spreadsheet still takes for a value, such as the gene SEPT2.
_VALUE = re.compile(
    _TRUTH.pattern + r"|(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\W*\d.*"
)
_KEY = re.compile(r"k([0-9a-f]{12})-([0-9a-f]{12})-([0-9a-f]{12})")


def for_review(header: list[str], rows: list[list[Any]]) -> tuple[list[str], list[list[Any]]]:
    """A table whose rows start with a fact, with a last, empty column for the decisions.

    If a spreadsheet could change one of the names, each row gets a key before that.
    """
    if any(_is_fragile(name) for row in rows for name in row[:3]):
        header = [*header, KEY]
        rows = [[*row, "k" + "-".join(map(_digest, row[:3]))] for row in rows]
    return [*header, DECISION], [[*row, None] for row in rows]


def open_facts(source: Any, options: ReadOptions) -> Facts:
    """What a file, a data frame or a list of triples states, row by row."""
    if isinstance(source, str | os.PathLike):
        return read_facts(source, options, keep_cells=True)
    shape = parse_columns(options.columns)
    (_, table), *_ = read_object(source, f"the {type(source).__name__}", shape)
    return find_facts(table, shape)


def has_column(facts: Facts, label: str) -> bool:
    return any(
        own.casefold() == label and i not in facts.layout.columns
        for i, own in enumerate(facts.layout.header)
    )


def decision_of(row: Row) -> bool | None:
    """True for accept, False for reject, and None for a blank."""
    if (word := row.cells.get(DECISION, "")).casefold() not in _WORDS:
        raise InputError(
            f"{row.place}: the decision {excerpt(word)} is unclear; "
            "write accept or reject, or leave the cell blank"
        )
    return _WORDS[word.casefold()]


def with_original_names(rows: list[Row], names: Iterable[str]) -> list[Row]:
    """`rows`, with each of `names` that a spreadsheet has rewritten put back, by the row's key.

    A spreadsheet turns 007 into 7 and SEPT2 into a date, and may lose accents. A name that it
    cannot have changed was corrected by a person, and stays as they wrote it.
    """
    if not any(KEY in row.cells for row in rows):
        return rows
    by_digest = {_digest(name): name for name in names}

    def original(cell: str, digest: str, place: str) -> str:
        name = by_digest.get(digest, cell)
        if name == cell or not _is_fragile(name):
            return cell
        if _digest(cell) in by_digest and not _is_same_value(name, cell):
            raise InputError(
                f"{place}: this row was written with {excerpt(name)}, and now has {excerpt(cell)}; "
                f"put that back or, if you meant the change, clear the row's {KEY}"
            )
        return name

    def restored(row: Row) -> Row:
        if not (key := _KEY.fullmatch(row.cells.get(KEY, ""))):
            return row
        head, relation, tail = map(original, row.fact, key.groups(), [row.place] * 3)
        return row._replace(fact=(head, relation, tail))

    found = list(map(restored, rows))
    if changed := [(old, new) for old, new in zip(rows, found, strict=True) if old != new]:
        old, new = changed[0]
        logger.warning(
            "%s: %r is read as %r, by its key; %d rows have names that a spreadsheet rewrote",
            *(old.place, old.fact, new.fact, len(changed)),
        )
    return found


def _is_fragile(name: str) -> bool:
    return not _PLAIN.fullmatch(name) or bool(_VALUE.fullmatch(name))


def _is_same_value(name: str, cell: str) -> bool:
    pairs = product(_numbers(name), _numbers(cell))
    # A spreadsheet keeps 15 digits.
    is_equal = any(math.isclose(*pair, rel_tol=1e-14) for pair in pairs)
    return is_equal or all(map(_TRUTH.fullmatch, (name, cell)))


def _numbers(text: str) -> Iterator[float]:
    """What `text` is worth with a decimal point, and with a decimal comma."""
    scale = (-1 if text.startswith("(") else 1) * (0.01 if text.endswith("%") else 1)
    for grouping, point in (",.", ".,"):
        with suppress(ValueError):
            yield scale * float(text.strip("()%$€£ ").replace(grouping, "").replace(point, "."))


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:12]
