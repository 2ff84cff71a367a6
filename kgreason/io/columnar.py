"""Reading a regular table column by column, with no Python object for a row."""

import csv
import io
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from kgreason.data.graph import CodedTriples
from kgreason.io.table import Table

if TYPE_CHECKING:
    import pandas as pd


def read_columns(table: Table) -> CodedTriples | None:
    """The facts that `table.rows()` gives, or None for a table that needs its closer look."""
    import pandas as pd

    layout, (delimiter, quoted) = table.layout, table.dialect
    if not delimiter.isascii() or (delimiter == " " and layout.width > 3):
        return None
    data = table.text.encode()
    stream = io.BytesIO(data)
    for _ in range(layout.start - 1):
        stream.readline()
    body = memoryview(data)[stream.tell() :]
    if quoted and data.find(b'"', stream.tell()) >= 0:
        outside_quotes = _quoted_cell(delimiter).sub(b"", body)
        if b'"' in outside_quotes:
            return None
    else:
        outside_quotes = None

    # A first row of text makes every column text, which is much faster than asking for it.
    width = max(layout.width, len(table.dialect.split(stream.readline().decode())))
    opening = delimiter.join("x" * width).encode() + b"\n"
    try:
        frame = pd.read_csv(
            io.BytesIO(b"".join([opening, body])),
            sep=delimiter,
            header=None,
            na_filter=False,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            low_memory=False,
        ).iloc[1:]
    except pd.errors.ParserError:
        return None
    # pandas pads a short row in silence.
    marks = np.frombuffer(body if outside_quotes is None else outside_quotes, np.uint8)
    if np.count_nonzero(marks == ord(delimiter)) != len(frame) * (width - 1):
        return None

    if (blank := frame[layout.columns[1]].eq("").to_numpy(bool)).any():
        if frame[blank].ne("").any(axis=None):
            return None
        frame = frame[~blank]
    if frame.iloc[:, layout.width :].ne("").any(axis=None):
        return None
    facts = code_columns([frame[column] for column in layout.columns], table.name)
    labels = {table.name(label) for label in layout.header}
    if "" in facts.entities or not (labels | {""}).isdisjoint(facts.relations):
        return None
    return facts


def code_columns(columns: "list[pd.Series]", name: Callable[[Any], str]) -> CodedTriples:
    """The facts of a head, a relation and a tail column. `name` sees each distinct value once."""
    import pandas as pd

    heads, relations, tails = columns
    if heads.dtype != tails.dtype:  # Joined as they are, large integers would become floats.
        heads, tails = heads.astype(object), tails.astype(object)
    entity_ids, entity_names = _code(pd.concat([heads, tails], ignore_index=True), name)
    relation_ids, relation_names = _code(relations, name)
    ids = np.stack([entity_ids[: len(heads)], relation_ids, entity_ids[len(heads) :]])
    return CodedTriples(entity_names, relation_names, torch.from_numpy(ids).T)


def _code(column: "pd.Series", name: Callable[[Any], str]) -> tuple[np.ndarray, list[str]]:
    ids, values = column.factorize()
    spelled = values.tolist()
    names = list(map(name, spelled))
    if len(ids) and ids.min() < 0:
        names.append("")  # Where the id −1 of a missing value points.
    if names != spelled:
        merged = {text: i for i, text in enumerate(dict.fromkeys(names))}
        return np.array([merged[text] for text in names], np.int64)[ids], list(merged)
    return ids.astype(np.int64, copy=False), names


def _quoted_cell(delimiter: str) -> re.Pattern[bytes]:
    """A whole cell in quotes, on one line: the only use of quotes that both parsers agree on."""
    other = b"[^%b\n]" % re.escape(delimiter).encode()
    return re.compile(b'"(?<!%b")[^"\n]*+(?:""[^"\n]*+)*+"(?!%b)' % (other, other))
