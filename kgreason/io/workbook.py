"""The workbooks of Excel and LibreOffice."""

from __future__ import annotations

import io
import logging
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from kgreason.deferred import pd
from kgreason.errors import InputError, unknown_name
from kgreason.io.cells import cell_name
from kgreason.io.columns import Shape
from kgreason.io.limits import check_cells, too_large, unpacked_limit
from kgreason.io.opendocument import Book
from kgreason.io.table import SAMPLE_ROWS, NumberedCells, Table, filled
from kgreason.io.text import clean_name, damage_reported, excerpt, import_extra

logger = logging.getLogger(__name__)

MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_ROWS = 1_048_576  # Excel's own limit.


def read_workbook(data: bytes, source: str, shape: Shape, wanted: str | None) -> Table:
    """The sheet that is `wanted`, or else the one that has the `shape`."""
    faults: dict[tuple[int, int], str] = {}
    with _open(data, source) as book:
        sheet = _choose_sheet(book, source, wanted, shape)
        rows = dict(_rows(sheet, source, faults))
    form = f"workbook, sheet {excerpt(sheet.title)}"
    source = f"{source}, sheet {excerpt(sheet.title)}"
    if not rows:
        raise InputError(f"{source}: the sheet holds no facts")
    widths = np.array(list(map(len, rows.values())))
    check_cells(widths, f"{source}, row {list(rows)[widths.argmax()]}")
    width = max(3, widths.max())  # As when it is saved as text.
    cells = pd.DataFrame([x + [""] * (width - len(x)) for x in rows.values()], index=list(rows))
    return Table(
        cells, source, form, flags=("columns", "sheet"), faults=faults, is_spreadsheet=True
    )


@contextmanager
def _open(data: bytes, source: str) -> Iterator[Any]:
    if not data.startswith(MAGIC[0]):
        raise InputError(f"{source}: this is an old or encrypted workbook; save it as plain .xlsx")
    with damage_reported(source, "workbook"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
    # `zipfile` reads no more of a member than the size that it declares.
    if sum(member.file_size for member in members) > (limit := unpacked_limit(len(data))):
        raise too_large(source, limit)
    if any(member.filename == "content.xml" for member in members):
        xml = import_extra("defusedxml.ElementTree", "excel", source)
        with damage_reported(source, "workbook"), zipfile.ZipFile(io.BytesIO(data)) as archive:
            book: Any = Book(xml.fromstring(archive.read("content.xml")))
        yield book
        return
    if not any(member.filename.endswith("workbook.xml") for member in members):
        raise InputError(f"{source}: this zip file is no workbook; unpack or convert it")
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


def _choose_sheet(book: Any, source: str, wanted: str | None, shape: Shape) -> Any:
    if wanted is not None:
        by_name = {str(i): sheet for i, sheet in enumerate(_visible(book), 1)}
        by_name |= {clean_name(sheet.title).casefold(): sheet for sheet in book.worksheets}
        if (sheet := by_name.get(clean_name(wanted).casefold())) is None:
            titles = [sheet.title for sheet in book.worksheets]
            raise InputError(f"{source}: --sheet: {unknown_name('sheet', wanted, titles)}")
        return sheet

    samples = {x: list(islice(_rows(x, source, {}), SAMPLE_ROWS)) for x in _visible(book)}
    if not (used := [sheet for sheet, sample in samples.items() if sample]):
        raise InputError(f"{source}: the workbook holds no facts")
    headed = [s for s in used if any(shape.is_header(cells) for _, cells in samples[s])]
    if shape.width == 2:  # --sheet is for the facts.
        return (headed or used)[0]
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


def _rows(sheet: Any, source: str, faults: dict[tuple[int, int], str]) -> Iterator[NumberedCells]:
    """The rows with content. An error such as `#N/A` would merge entities, so it joins `faults`."""
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the sheet.
    with damage_reported(source, "workbook"):
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > _MAX_ROWS:
                raise ValueError(f"a sheet has at most {_MAX_ROWS:,} rows")
            cells = ["" if x.value is None else cell_name(x.value, x.number_format) for x in row]
            for i in (used := filled(cells)):
                if row[i].data_type == "e":
                    faults[number, i] = f"is the error {excerpt(cells[i])}"
            if used:
                yield number, cells[: used[-1] + 1]
