import datetime as dt
import sys
import zipfile

import pytest

from kgreason.errors import InputError
from kgreason.io import ReadOptions, read_triples

HEADER = ["Subject", "Predicate", "Object"]
FACT = ["Zoë", "knows", "NA"]
DAY = dt.datetime(2024, 3, 7)


@pytest.mark.parametrize(
    "rows",
    [
        [FACT],
        [[], [None, *FACT]],
        [["Title"], FACT],
        [["Title"], [], [None, *HEADER, "Note"], [], [1, " Zoe\u0308\xa0", "knows", "NA"]],
        [HEADER, [*FACT, None, "a note beside the table"]],
    ],
)
def test_a_sheet_reads_as_text_does(workbook, rows):
    assert read_triples(workbook("any name", Facts=rows, Empty=[])) == [tuple(FACT)]


@pytest.mark.parametrize(
    ("cell", "name"),
    [
        (7, "7"),
        (7.0, "7"),
        ("007", "007"),
        ((7, "000"), "007"),
        (0.1 + 0.2, "0.3"),
        (123456789012345, "123456789012345"),
        ((2.5, "0.00"), "2.50"),
        ((-1234.5, "#,##0"), "-1,235"),
        ((0.25, "0%"), "25%"),
        ((7, '"ID-"000'), "ID-007"),
        ((1500, "0.00E+00"), "1500"),
        (True, "TRUE"),
        ((DAY, "mm-dd-yy"), "2024-03-07"),
        ((DAY, "dd\\.mm\\.yyyy"), "07.03.2024"),
        ((DAY, "[$-409]d-mmm;@"), "7-Mar"),
        ((DAY.replace(hour=14, minute=5), "yyyy-mm-dd h:mm AM/PM"), "2024-03-07 2:05 PM"),
        ((dt.time(9, 30), "hh:mm"), "09:30"),
    ],
)
def test_a_cell_gives_the_name_that_it_shows(workbook, cell, name):
    assert read_triples(workbook(Facts=[["a", "r", cell]])) == [("a", "r", name)]


def test_an_apostrophe_is_dropped_only_under_the_header_that_we_write(workbook):
    row = ["'@ann", "r", "b"]
    assert read_triples(workbook(Facts=[HEADER, row]))[0][0] == "'@ann"
    assert read_triples(workbook(Facts=[["head", "relation", "tail"], row]))[0][0] == "@ann"


def test_the_sheet_is_found_or_asked_for(workbook, caplog):
    path = workbook(Notes=[["Read me"]], Old=[["a", "b", "c"]], Facts=[HEADER, FACT])
    assert read_triples(path) == [tuple(FACT)]
    assert "not read: 'Old'" in caplog.text

    path = workbook(A=[HEADER, ["a", "b", "c"]], B=[HEADER, FACT])
    with pytest.raises(InputError, match="'A', 'B' could each hold the facts; choose with --sheet"):
        read_triples(path)
    for sheet in ("b", "2"):
        assert read_triples(path, ReadOptions(sheet=sheet)) == [tuple(FACT)]
    with pytest.raises(InputError, match="unknown sheet 'C'; known: 'A', 'B'"):
        read_triples(path, ReadOptions(sheet="C"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, FACT, [], ["a", None, "b"]], "sheet 'Facts', row 4: the relation is empty"),
        ([HEADER, ["a", "r", "#N/A"]], "row 2: the tail is the error '#N/A'"),
        ([[*FACT, 0.9]], "row 1: .*further columns need a header.* or --columns"),
        ([HEADER], "holds no facts"),
        ([], "holds no facts"),
    ],
)
def test_a_fault_names_its_row(workbook, rows, message):
    with pytest.raises(InputError, match=message):
        read_triples(workbook(Facts=rows))


def edited(path, old, new):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(path.with_stem("edited"), "w") as copy:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new))
    return copy.filename


def test_a_wrong_declared_size_loses_no_row(workbook):
    assert len(read_triples(edited(workbook(Facts=[FACT, FACT]), b"A1:C2", b"A1:A1"))) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"</sheetData>", b""), (b"<worksheet", b'<!DOCTYPE x [<!ENTITY e "e">]><worksheet')],
)
def test_a_damaged_workbook_is_an_input_error(workbook, old, new):
    with pytest.raises(InputError, match="the workbook is damaged"):
        read_triples(edited(workbook(Facts=[FACT]), old, new))


def test_the_missing_extra_is_named(workbook, monkeypatch):
    path = workbook(Facts=[FACT])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r'openpyxl.*pip install "kgreason\[excel\]"'):
        read_triples(path)
