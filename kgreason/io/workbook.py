"""Excel workbooks."""

import io
import logging
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from kgreason.data import NamedTriple
from kgreason.data.encoding import CodedTriples
from kgreason.errors import InputError, unknown_name
from kgreason.io.cells import cell_name
from kgreason.io.columns import ROLES, USAGE, Choice, is_header, parse_choice
from kgreason.io.escapes import from_cells
from kgreason.io.extras import import_extra
from kgreason.io.layout import SAMPLE_ROWS, Layout, Place, Row, filled, find_layout
from kgreason.io.limits import too_large, unpacked_limit
from kgreason.io.options import ReadOptions
from kgreason.io.reading import Reading
from kgreason.io.text import clean_name, clean_names, damage_reported, excerpt

logger = logging.getLogger(__name__)

MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_ROWS = 1_048_576  # Excel's own limit.


class _FailedFormula(str):
    """A cell that shows an error such as `#N/A`, which would merge unrelated entities."""


def read_workbook(data: bytes, source: str, options: ReadOptions) -> Reading:
    choice = parse_choice(options.columns)
    with _open(data, source) as book:
        sheet = _choose_sheet(book, source, options.sheet, choice)
        place = Place(f"{source}, sheet {excerpt(sheet.title)}", "row")
        rows = _rows(sheet, source)
        if not (sample := list(islice(rows, SAMPLE_ROWS))):
            raise InputError(f"{place.source}: the sheet holds no facts")
        layout = find_layout(sample, choice, place)
        triples = _triples(chain(sample, rows), layout, place, bool(choice or layout.header))
        facts = CodedTriples.of(triples)
    form = f"workbook, sheet {excerpt(sheet.title)}; {layout.describe()}"
    return Reading(facts, form, flags=("columns", "sheet"))


def first_sheet_rows(data: bytes, source: str) -> list[Row]:
    """The rows with content of the first sheet that has any."""
    with _open(data, source) as book:
        return next(filter(None, (list(_rows(sheet, source)) for sheet in _visible(book))), [])


@contextmanager
def _open(data: bytes, source: str) -> Iterator[Any]:
    if not data.startswith(MAGIC[0]):
        raise InputError(f"{source}: this is an old or encrypted workbook; save it as plain .xlsx")
    with damage_reported(source, "workbook"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
    # `zipfile` reads no more of a member than the size that it declares.
    if sum(member.file_size for member in members) > (limit := unpacked_limit(len(data))):
        raise too_large(source, limit)
    if not any(member.filename.endswith("workbook.xml") for member in members):
        raise InputError(f"{source}: this zip file is no .xlsx workbook; unpack or convert it")
    import_extra("defusedxml", "excel", source)  # With it, openpyxl refuses XML entities.
    openpyxl = import_extra("openpyxl", "excel", source)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
        with damage_reported(source, "workbook"):
            book = openpyxl.load_workbook(
                io.BytesIO(data), read_only=True, data_only=True, keep_links=False
            )
        try:
            yield book
        finally:
            book.close()


def _visible(book: Any) -> list[Any]:
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _choose_sheet(book: Any, source: str, wanted: str | None, choice: Choice | None) -> Any:
    if wanted is not None:
        by_name = {str(i): sheet for i, sheet in enumerate(_visible(book), 1)}
        by_name |= {clean_name(sheet.title).casefold(): sheet for sheet in book.worksheets}
        if (sheet := by_name.get(clean_name(wanted).casefold())) is None:
            titles = [sheet.title for sheet in book.worksheets]
            raise InputError(f"{source}: --sheet: {unknown_name('sheet', wanted, titles)}")
        return sheet

    samples = {sheet: list(islice(_rows(sheet, source), SAMPLE_ROWS)) for sheet in _visible(book)}
    if not (used := [sheet for sheet, sample in samples.items() if sample]):
        raise InputError(f"{source}: the workbook holds no facts")
    headed = [s for s in used if any(is_header(cells, choice) for _, cells in samples[s])]
    wide = [s for s in used if any(len(filled(cells)) >= 3 for _, cells in samples[s])]
    chosen, *rivals = headed or wide or used[:1]
    if rivals:
        titles_shown = _titles([chosen, *rivals])
        raise InputError(f"{source}: {titles_shown} could each hold the facts; choose with --sheet")
    if others := [sheet for sheet in wide if sheet is not chosen]:
        logger.warning("%s: not read: %s; --sheet chooses the sheet", source, _titles(others))
    return chosen


def _titles(sheets: Sequence[Any]) -> str:
    return ", ".join(excerpt(sheet.title) for sheet in sheets)


def _rows(sheet: Any, source: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the sheet.
    with damage_reported(source, "workbook"):
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > _MAX_ROWS:
                raise ValueError(f"a sheet has at most {_MAX_ROWS:,} rows")
            if any(cells := list(map(_name, row))):
                while not cells[-1]:
                    cells.pop()
                yield number, cells + [""] * (3 - len(cells))  # As when it is saved as text.


def _name(cell: Any) -> str:
    if (value := cell.value) is None:
        return ""
    if cell.data_type == "e":
        return _FailedFormula(value)
    if isinstance(value, str):
        return clean_name(value)
    return cell_name(value, cell.number_format)


def _triples(
    rows: Iterator[Row], layout: Layout, place: Place, columns_known: bool
) -> Iterator[NamedTriple]:
    escaped = layout.may_be_ours
    for number, cells in rows:
        if number < layout.start or layout.ignores(cells):
            continue
        if not columns_known and len(cells) > layout.width:
            raise place.error(number, f"further columns need a header, or {USAGE}")
        head, relation, tail = (cells[i] if i < len(cells) else "" for i in layout.columns)
        for role, name in zip(ROLES, (head, relation, tail), strict=True):
            if not name:
                raise place.error(number, f"the {role} is empty")
            if isinstance(name, _FailedFormula):
                raise place.error(number, f"the {role} is the error {excerpt(name)}")
        if escaped:
            head, relation, tail = clean_names(from_cells([head, relation, tail]))
        yield head, relation, tail
