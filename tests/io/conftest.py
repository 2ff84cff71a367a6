import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes, exactly as given, and returns the file's path."""

    def write(content, name="input.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    """Saves sheets of rows as a workbook. A cell may be a value with its number format."""
    import openpyxl

    def workbook(name="input.xlsx", **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for number, row in enumerate(rows, 1):
                for column, entry in enumerate(row, 1):
                    value, pattern = entry if isinstance(entry, tuple) else (entry, None)
                    cell = sheet.cell(number, column, value)
                    cell.number_format = pattern or cell.number_format
        book.save(tmp_path / name)
        return tmp_path / name

    return workbook
