"""Files of questions."""

from kgreason.errors import InputError
from kgreason.io.binary import read_bytes
from kgreason.io.options import ReadOptions
from kgreason.io.table import Table
from kgreason.io.text import StrPath, decode, error_at

NamedQuery = tuple[str | None, str, str | None]


def read_queries(path: StrPath, options: ReadOptions | None = None) -> list[NamedQuery]:
    """One query for each row `head⇥relation⇥tail`, in order. An entity `?` becomes None."""
    queries: list[NamedQuery] = []
    table = Table(decode(read_bytes(path), str(path)), str(path), options or ReadOptions())
    for line, (head, relation, tail) in table.rows():
        if relation == "?":
            raise error_at(str(path), line, "the relation must be given; only an entity can be '?'")
        if head == tail == "?":
            raise error_at(str(path), line, "the head and the tail are both '?'; give one of them")
        queries.append((None if head == "?" else head, relation, None if tail == "?" else tail))
    if not queries:
        raise InputError(f"{path}: the file holds no queries")
    return queries
