"""Parquet files, a batch of rows at a time."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import IO, Any
from urllib.parse import unquote

from kgreason import memory
from kgreason.deferred import pd
from kgreason.errors import InputError
from kgreason.io.columns import Shape
from kgreason.io.frames import read_frame
from kgreason.io.limits import MAX_BYTES, MAX_PARQUET_ROWS, too_large
from kgreason.io.table import Table
from kgreason.io.text import damage_reported, import_extra

# A name may start with the four letters too, but no control code follows it.
MAGIC = (b"PAR1\x15", b"PAR1\x26", b"PAR1\x19")

_DELTA_TEXT = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
# What a batch takes, in Arrow and in pandas: for each cell, and for each byte of the file.
_BYTES_OF_A_CELL, _COPIES = 128, 8
_FEWEST_ROWS, _BUFFER, _BYTES_OF_A_REPEAT = 2**12, 2**20, 8


def read_parquet(
    files: Iterable[tuple[str, IO[bytes]]], source: str, shape: Shape
) -> Iterator[Table]:
    """The parts of the one table in `files`, each of which comes with its path below `source`.

    A folder `relation=aunt` in a path is a column.
    """
    parquet = import_extra("pyarrow.parquet", "parquet", source)
    size, rows, first_row = 0, 0, 1
    first: tuple[str, pd.Index] | None = None
    for path, stream in files:
        place = f"{source}/{path}" if path else source
        with damage_reported(place, "Parquet file"):
            file, unpacked = _open(parquet, stream)
        if (size := size + unpacked) > MAX_BYTES:
            raise too_large(source, MAX_BYTES)
        if (rows := rows + file.metadata.num_rows) > MAX_PARQUET_ROWS:
            raise InputError(f"{source}: more rows than the limit, {MAX_PARQUET_ROWS:,}")
        for frame in _frames(file, unpacked, place):
            for key, value in re.findall("([^/=]+)=([^/]*)/", path):
                frame[unquote(key)] = unquote(value.replace("__HIVE_DEFAULT_PARTITION__", ""))
            first = first or (path, frame.columns)
            if set(frame.columns) != set(first[1]):
                raise InputError(f"{place}: its columns are not those of {first[0]}")
            frame = frame if frame.columns.equals(first[1]) else frame[first[1]]
            yield read_frame(frame, source, "Parquet", shape, first_row)
            first_row += len(frame)


def _open(parquet: ModuleType, stream: IO[bytes]) -> tuple[Any, int]:
    """The Parquet file in `stream`, and its unpacked size or one past the limit."""
    info = parquet.read_metadata(stream)
    groups = [info.row_group(i) for i in range(info.num_row_groups)]
    size = sum(group.total_byte_size for group in groups)
    chunks = [group.column(i) for group in groups for i in range(info.num_columns)]
    written = Counter[str]()
    for chunk in chunks:
        written[chunk.path_in_schema] += chunk.total_uncompressed_size
    # Text that mostly repeats is read as a dictionary, so a long name is unpacked once. For other
    # text that is slow or, with delta encoding, impossible, and only unpacking tells its size.
    delta = {x.path_in_schema for x in chunks if _DELTA_TEXT.intersection(x.encodings)}
    texts = {column.path for column in info.schema if column.physical_type == "BYTE_ARRAY"}
    repeats = {x for x in texts - delta if written[x] < _BYTES_OF_A_REPEAT * info.num_rows}
    file = parquet.ParquetFile(
        stream, read_dictionary=list(repeats), buffer_size=_BUFFER, pre_buffer=False
    )
    if (plain := texts - repeats) and size <= MAX_BYTES and info.num_rows <= MAX_PARQUET_ROWS:
        size -= sum(written[path] for path in plain)
        for batch in file.iter_batches(1000, columns=plain, use_threads=False):
            if (size := size + batch.nbytes) > MAX_BYTES:
                break
    return file, size


def _frames(file: Any, size: int, place: str) -> Iterator[pd.DataFrame]:
    """The rows of `file`, which has `size` bytes unpacked, in at least one frame."""
    exact = {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype()}  # No floats, even with gaps.
    with damage_reported(place, "Parquet file"):
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        each = _BYTES_OF_A_CELL * columns + _COPIES * size / max(rows, 1)
        step = max(_FEWEST_ROWS, memory.at_once(each + 1))
        # pandas saves an index of consecutive numbers as a range, which a batch would lose.
        levels = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        if rows <= step or any(isinstance(level, dict) and level["name"] for level in levels):
            batches = [file.read(use_threads=False)]
        else:
            batches = file.iter_batches(step, use_threads=False)
        for batch in batches:
            yield batch.to_pandas(types_mapper=lambda kind: exact.get(str(kind)))
