"""pandas data frames."""

from __future__ import annotations

from kgreason.deferred import pd
from kgreason.io.cells import value_name
from kgreason.io.columns import Shape
from kgreason.io.table import Table


def read_frame(
    frame: pd.DataFrame, source: str, form: str, shape: Shape, first_row: int = 1
) -> Table:
    """The columns of `frame`, and its index unless that only numbers or names the rows."""
    header = list(map(value_name, frame.columns))
    levels = [value_name(name) for name in frame.index.names]
    if len(header) < shape.width:
        if any(levels) or frame.index.inferred_type != "integer":
            frame, header = frame.reset_index(allow_duplicates=True), levels + header
    elif any(levels) and set(levels).isdisjoint(header) and shape.is_header(header + levels):
        frame, header = pd.concat([frame, frame.index.to_frame()], axis=1), header + levels
    cells = frame.set_axis(range(first_row, first_row + len(frame))).set_axis(
        range(len(header)), axis=1
    )
    is_unnamed = header == list(map(str, range(len(header))))
    return Table(cells, source, form, header=() if is_unnamed else tuple(header))
