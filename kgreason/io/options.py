"""What a user can say about a file that does not speak for itself."""

import os
from typing import Any

from pydantic import field_validator

from kgreason.utils import Options


class ReadOptions(Options):
    """Settles what a graph's source leaves open. Each field is the flag of the same name.

    Attributes:
        columns: where the head, the relation and the tail are: three header labels, three
            positions from 1, or the file's order, such as "head,tail,relation".
        delimiter: one character, or "tab", "comma", "semicolon", "space" or "pipe".
        sheet: a workbook's sheet, by name or by position from 1.
        labels: a file with two columns: an entity or a relation, and its display label.
        types: a file with two columns: an entity, and its type.
    """

    columns: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    labels: str | None = None
    types: str | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return "\t".join(map(str, value))
        return str(value) if isinstance(value, int | os.PathLike) else value
