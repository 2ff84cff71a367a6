"""Reading a regular table column by column, with no Python object for a row."""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from kgreason.data.encoding import CodedTriples
from kgreason.io.dialect import SPACE, Dialect
from kgreason.io.limits import long_line
from kgreason.io.table import Table

if TYPE_CHECKING:
    import pandas as pd


# Small enough to stay in a CPU's cache.
_BLOCK = 2**22
_Namer = Callable[[list[Any]], list[str]]


def read_columns(table: Table) -> CodedTriples | None:
    """The facts that `table.rows()` gives, or None for a table that needs its closer look."""
    layout = table.layout
    if (frame := _regular_frame(table)) is None:
        return None
    if (blank := frame[layout.columns[1]].eq("").to_numpy(bool)).any():
        if frame[blank].ne("").any(axis=None):
            return None
        frame = frame[~blank]
    if frame.iloc[:, layout.width :].ne("").any(axis=None):
        return None
    facts = code_columns([frame[column] for column in layout.columns], table.names)
    labels = set(table.names(list(layout.header)))
    if "" in facts.entities or not (labels | {""}).isdisjoint(facts.relations):
        return None
    return facts


def _regular_frame(table: Table) -> "pd.DataFrame | None":
    """The cells as text, if all rows have one width and quotes only enclose whole cells."""
    import pandas as pd

    content, layout, dialect = table.content, table.layout, table.dialect
    if not dialect.delimiter.isascii() or (dialect == SPACE and layout.width > 3):
        return None
    if long_line(content.raw):
        return None
    stream = io.BytesIO(content.data if content.encoding == "UTF-8" else content.raw.encode())
    above, first = b"".join(islice(stream, layout.start - 1)), stream.readline()
    if _has_lone_return(above + first):
        return None
    stream.seek(-len(first), io.SEEK_CUR)
    width = max(layout.width, len(dialect.split(first.decode().rstrip("\r\n"))))
    frames = []
    while block := stream.read(_BLOCK):
        if (frame := _regular_block([block, stream.readline()], dialect, width)) is None:
            return None
        frames.append(frame)
    return pd.concat(frames, ignore_index=True) if frames else None


def _regular_block(pieces: list[bytes], dialect: Dialect, width: int) -> "pd.DataFrame | None":
    import pandas as pd

    # A first row of text makes every column text, which is much faster than asking for it.
    bare = block = b"".join([dialect.delimiter.join("x" * width).encode(), b"\n", *pieces])
    if _has_lone_return(block):
        return None
    if dialect.quoted and b'"' in block:
        bare = _quoted_cell(dialect.delimiter).sub(b"", block)
        if b'"' in bare:
            return None
    try:
        frame = pd.read_csv(
            io.BytesIO(block),
            sep=dialect.delimiter,
            header=None,
            na_filter=False,
            quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
            low_memory=False,
        )
    except pd.errors.ParserError:
        return None
    marks = np.count_nonzero(np.frombuffer(bare, np.uint8) == ord(dialect.delimiter))
    return frame.iloc[1:] if marks == len(frame) * (width - 1) else None  # pandas pads short rows.


def code_columns(columns: "list[pd.Series]", name: _Namer) -> CodedTriples:
    """The facts of a head, a relation and a tail column. `name` sees each distinct value once."""
    import pandas as pd

    heads, relations, tails = columns
    if heads.dtype != tails.dtype:  # Joined as they are, large integers would become floats.
        heads, tails = heads.astype(object), tails.astype(object)
    ids = np.empty((3, len(heads)), np.int64)
    entities = _code(pd.concat([heads, tails], ignore_index=True), name, [ids[0], ids[2]])
    return CodedTriples(entities, _code(relations, name, [ids[1]]), torch.from_numpy(ids).T)


def _code(column: "pd.Series", name: _Namer, out: list[np.ndarray]) -> list[str]:
    """The distinct names of `column`. Its ids go to the equal parts `out`."""
    codes, values = column.factorize()
    # The graph sorts its names, and passes over them faster if they were made in that order.
    order = values.argsort() if column.dtype == "str" else np.arange(len(values))
    spelled = values.take(order).tolist()
    names, ids = name(spelled), np.empty(len(values), np.int64)
    ids[order] = np.arange(len(values))
    if len(codes) and codes.min() < 0:  # A missing value has the code −1.
        names, ids = [*names, ""], np.append(ids, len(names))
    if names != spelled:
        merged = {text: i for i, text in enumerate(dict.fromkeys(names))}
        names, ids = list(merged), np.array([merged[text] for text in names], np.int64)[ids]
    for part, target in zip(np.split(codes, len(out)), out, strict=True):
        ids.take(part, out=target, mode="wrap")
    return names


def _has_lone_return(data: bytes) -> bool:
    codes = np.frombuffer(data, np.uint8)
    return b"\r" in data and bool(((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))).any())


def _quoted_cell(delimiter: str) -> re.Pattern[bytes]:
    """A whole cell in quotes, on one line: the only use of quotes that both parsers agree on."""
    other = b"[^%b\r\n]" % re.escape(delimiter).encode()
    return re.compile(b'"(?<!%b")[^"\n]*+(?:""[^"\n]*+)*+"(?!%b)' % (other, other))
