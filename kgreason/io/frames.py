"""pandas data frames, and Parquet files."""

from typing import TYPE_CHECKING

from kgreason.errors import InputError
from kgreason.io.cells import value_name
from kgreason.io.columnar import code_columns
from kgreason.io.columns import ROLES, USAGE, header_columns, is_header, parse_choice
from kgreason.io.extras import import_extra
from kgreason.io.layout import Layout, Place, check_labels
from kgreason.io.limits import MAX_BYTES, MAX_PARQUET_ROWS, too_large
from kgreason.io.options import ReadOptions
from kgreason.io.reading import Reading
from kgreason.io.text import damage_reported, excerpt

if TYPE_CHECKING:
    import pandas as pd


def is_parquet(data: bytes) -> bool:
    # A name may start with the four letters too, but no control code follows it.
    return data.startswith((b"PAR1\x15", b"PAR1\x26", b"PAR1\x19"))


def read_frame(frame: "pd.DataFrame", source: str, options: ReadOptions, form: str) -> Reading:
    """The facts of `frame`. Messages count its rows from 1."""
    layout = _layout([str(label) for label in frame.columns], source, options)
    columns = [frame.iloc[:, i] for i in layout.columns]
    try:
        facts = code_columns(columns, lambda values: list(map(value_name, values)))
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"{source}: a cell holds a list or a record, and not a name") from error
    if "" in facts.entities or "" in facts.relations:
        rows = list(facts)
        for number, row in enumerate(rows, 1):
            if any(row) and not all(row):
                raise Place(source, "row").error(number, f"the {ROLES[row.index('')]} is empty")
        facts = facts.of(filter(all, rows))
    return Reading(facts, f"{form}; {layout.describe()}", flags=("columns",))


def parquet_frame(data: bytes, source: str) -> "pd.DataFrame":
    parquet = import_extra("pyarrow.parquet", "parquet", source)
    arrow = import_extra("pyarrow", "parquet", source)
    with damage_reported(source, "Parquet file"):
        metadata = parquet.read_metadata(arrow.BufferReader(data))
        size = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
    if size > MAX_BYTES:
        raise too_large(source, MAX_BYTES)
    if metadata.num_rows > MAX_PARQUET_ROWS:
        raise InputError(f"{source}: more rows than the limit, {MAX_PARQUET_ROWS:,}")
    with damage_reported(source, "Parquet file"):
        # As dictionaries, a long name that many rows repeat is unpacked once.
        paths = [column.path for column in metadata.schema]
        file = parquet.ParquetFile(arrow.BufferReader(data), read_dictionary=paths)
        return file.read().to_pandas(integer_object_nulls=True)


def _layout(labels: list[str], source: str, options: ReadOptions) -> Layout:
    choice = parse_choice(options.columns)
    shown = f"{len(labels)} columns, {excerpt(', '.join(labels))}"
    try:
        if is_header(labels, choice):
            columns = header_columns(labels, choice)
        else:
            check_labels(labels, choice)
            columns = choice.positions if choice else (0, 1, 2)
            if choice is None and len(labels) > 3:
                raise InputError(f"there are {shown}; use {USAGE}")
        if max(columns) >= len(labels):
            raise InputError(f"column {max(columns) + 1} is needed, and there are {shown}")
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return Layout(1, len(labels), columns, tuple(labels))
