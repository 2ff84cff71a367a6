"""OpenKE's files: facts as ids in `train2id.txt`, and the names of the ids beside it."""

import re
from collections.abc import Iterator
from pathlib import Path

from kgreason.data import NamedTriple
from kgreason.errors import InputError
from kgreason.io.limits import check_lines
from kgreason.io.table import Table
from kgreason.io.text import Decoded, clean_name, error_at, excerpt, filled_lines, read_text

_ID = "(-?[0-9]{1,30})"
_FACT = re.compile(rf"\s*+{_ID}\s++{_ID}\s++{_ID}\s*+")
_START = re.compile(r"\s*+[0-9]++[ \t]*+\n\s*+-?[0-9]++[ \t]++-?[0-9]++[ \t]++-?[0-9]++\s*$", re.M)


def looks_like_openke(text: str, source: str) -> bool:
    """Whether `text` has a count and then ids, or the file is named as a split of OpenKE is."""
    return bool(_START.match(text) or re.search(r"(?i)(train|valid|test)2id\.txt(\.gz)?$", source))


def read_openke(content: Decoded, path: Path) -> Table:
    form = f"OpenKE ids of head, tail, relation, {content.encoding}"
    return Table.of_facts(list(_facts(content.text, path)), str(path), form)


def _facts(text: str, path: Path) -> Iterator[NamedTriple]:
    names = {kind: _names(path, kind) for kind in ("entity", "relation")}
    for number, line in _counted_lines(text, str(path)):
        if not (found := _FACT.fullmatch(line)):
            cause = f"expected the ids of a head, a tail and a relation, found {excerpt(line)}"
            raise error_at(str(path), number, cause)
        row = []
        for kind, code in (("entity", found[1]), ("relation", found[3]), ("entity", found[2])):
            if (name := names[kind].get(int(code))) is None:
                cause = f"{kind} id {code} is out of range: {kind}2id.txt has no name for it"
                raise error_at(str(path), number, cause)
            row.append(name)
        yield row[0], row[1], row[2]


def _names(split: Path, kind: str) -> dict[int, str]:
    wanted = f"{kind}2id.txt", f"{kind}2id.txt.gz"
    if not (
        path := min((x for x in split.parent.glob("*") if x.name.lower() in wanted), default=None)
    ):
        raise InputError(f"{split}: a file of OpenKE's ids needs {kind}2id.txt beside it")
    names: dict[int, str] = {}
    ids: dict[str, int] = {}
    for number, line in _counted_lines(read_text(path), str(path)):
        *written, code = line.rsplit(maxsplit=1)
        if not (name := clean_name("".join(written))) or not re.fullmatch(_ID, code):
            raise error_at(str(path), number, f"expected a name and its id, found {excerpt(line)}")
        if names.setdefault(int(code), name) != name:
            raise error_at(str(path), number, f"the id {code} has two names")
        if ids.setdefault(name, int(code)) != int(code):
            raise error_at(str(path), number, f"{excerpt(name)} has two ids, which would merge")
    return names


def _counted_lines(text: str, source: str) -> list[tuple[int, str]]:
    """The lines after the count, which is the only sign of a file that was cut short."""
    check_lines(text, source)
    (number, first), *rest = lines = list(filled_lines(text))
    if not re.fullmatch(_ID, first.strip()):
        return lines
    if int(first) != len(rest):
        raise error_at(source, number, f"the count is {int(first)}, but {len(rest)} rows follow")
    return rest
