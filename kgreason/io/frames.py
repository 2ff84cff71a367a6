"""pandas data frames, and Parquet files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any
from urllib.parse import unquote

from kgreason.deferred import pd
from kgreason.errors import InputError
from kgreason.io.cells import value_name
from kgreason.io.columns import Shape
from kgreason.io.limits import MAX_BYTES, MAX_PARQUET_ROWS, too_large
from kgreason.io.table import Table
from kgreason.io.text import damage_reported, import_extra

_DELTA_TEXT = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}


def is_parquet(data: bytes) -> bool:
    # A name may start with the four letters too, but no control code follows it.
    return data.startswith((b"PAR1\x15", b"PAR1\x26", b"PAR1\x19"))


def read_frame(frame: pd.DataFrame, source: str, form: str, shape: Shape) -> Table:
    """The columns of `frame`, and its index unless that only numbers or names the rows."""
    header = list(map(value_name, frame.columns))
    levels = [value_name(name) for name in frame.index.names]
    if len(header) < shape.width:
        if any(levels) or frame.index.inferred_type != "integer":
            frame, header = frame.reset_index(allow_duplicates=True), levels + header
    elif any(levels) and set(levels).isdisjoint(header) and shape.is_header(header + levels):
        frame, header = pd.concat([frame, frame.index.to_frame()], axis=1), header + levels
    cells = frame.set_axis(range(1, len(frame) + 1)).set_axis(range(len(header)), axis=1)
    is_unnamed = header == list(map(str, range(len(header))))
    return Table(cells, source, form, header=() if is_unnamed else tuple(header))


def read_parquet(parts: Mapping[str, bytes], source: str, shape: Shape) -> Table:
    """One table from `parts`, by their paths. A folder `relation=aunt` in one is a column."""
    parquet = import_extra("pyarrow.parquet", "parquet", source)
    arrow = import_extra("pyarrow", "parquet", source)
    frames, size, rows = list[pd.DataFrame](), 0, 0
    for path, data in parts.items():
        place = f"{source}/{path}" if path else source
        with damage_reported(place, "Parquet file"):
            info = parquet.read_metadata(arrow.BufferReader(data))
            file, unpacked = _open(parquet, arrow.BufferReader(data), info)
        size += unpacked
        if size > MAX_BYTES:
            raise too_large(source, MAX_BYTES)
        if (rows := rows + info.num_rows) > MAX_PARQUET_ROWS:
            raise InputError(f"{source}: more rows than the limit, {MAX_PARQUET_ROWS:,}")
        with damage_reported(place, "Parquet file"):
            frame = file.read().to_pandas(integer_object_nulls=True)
        for key, value in re.findall("([^/=]+)=([^/]*)/", path):
            frame[unquote(key)] = unquote(value.replace("__HIVE_DEFAULT_PARTITION__", ""))
        if frames and set(frame.columns) != set(frames[0].columns):
            raise InputError(f"{place}: its columns are not those of {next(iter(parts))}")
        frames.append(frame.astype(object) if len(parts) > 1 else frame)
    return read_frame(pd.concat(frames), source, "Parquet", shape)


def _open(parquet: ModuleType, stream: Any, info: Any) -> tuple[Any, int]:
    """The Parquet file with the metadata `info`, and its unpacked size or one past the limit."""
    groups = [info.row_group(i) for i in range(info.num_row_groups)]
    size = sum(group.total_byte_size for group in groups)
    # As dictionaries, a long name that many rows repeat is unpacked once. Arrow cannot read
    # delta-encoded text so, and only unpacking tells its size.
    chunks = [group.column(i) for group in groups for i in range(info.num_columns)]
    delta = {x.path_in_schema for x in chunks if _DELTA_TEXT.intersection(x.encodings)}
    others = [column.path for column in info.schema if column.path not in delta]
    file = parquet.ParquetFile(stream, read_dictionary=others)
    if delta and size <= MAX_BYTES and info.num_rows <= MAX_PARQUET_ROWS:
        for batch in file.iter_batches(1000, columns=delta):
            if (size := size + batch.nbytes) > MAX_BYTES:
                break
    return file, size
