"""Which file of a folder is which split."""

import logging
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

from kgreason.errors import InputError
from kgreason.io.binary import open_unpacked

logger = logging.getLogger(__name__)

# The "facts" of a Neural-LP folder are evidence, like its "train".
_STEMS = {
    "facts": "facts",
    "train": "train|training",
    "valid": "valid|dev|val|validation",
    "test": "test|testing",
}
# Forms that cannot be read are listed too, so that such a split is refused and not overlooked.
_EXTENSION = (
    r"\.(txt|tsv|tab|csv|dat|sif|kb|pl|pro|facts|triples|xls[xm]?|ods|parquet|pq"
    r"|n[tq3]|ttl|trig|rdf|owl|obo|xml|json(l|ld)?)"
)
_PACKED = r"(\.(gz|gzip|bz2|xz|zip|snappy|zstd?))?"
_HOLDS_NO_FACTS = r"(entit(y|ies)|relations?|readme|licen[sc]e)(2id)?\."
# As in `my_test.parquet` and `split=test/0.parquet`, but not `relation=tested_by/0.parquet`.
_OF_A_SPLIT = re.compile(
    rf"(?i)(?<![a-z])(test|val|dev)[^/]*$|=({_STEMS['valid']}|{_STEMS['test']})/"
)


def split_files(folder: Path, used: Collection[str | None] = ()) -> list[tuple[str, Path]]:
    """The files of "train", then those of "valid" and "test". Names those that are not `used`."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from error
    files = []
    for split, stems in _STEMS.items():
        # Some data sets come both by name and as OpenKE's ids, and some in numbered shards.
        found = _matching(folder, names, stems) or _matching(folder, names, f"({stems})2id")
        if len(found) > 1:
            listed = " and ".join(map(repr, found))
            raise InputError(f"{folder}: {listed} could each be the {split} split; keep one")
        found = found or _matching(folder, names, rf"({stems})-\d+-of-\d+(-\w+)?")
        files += [("train" if split == "facts" else split, folder / name) for name in found]
    parts = [] if files else parquet_parts(folder)
    # Splits by other names must not pass for the parts of one table.
    if parts and not any(map(_OF_A_SPLIT.search, parts)):
        return [("train", folder)]
    if not files or files[0][0] != "train":
        raise InputError(f"{folder}: the folder has no file such as train.txt or train.tsv")
    read = {os.path.abspath(path) for path in (*used, *(path for _, path in files)) if path}
    like_facts = rf"(?!\.|{_HOLDS_NO_FACTS})(.*{_EXTENSION}{_PACKED}|({'|'.join(_STEMS)}).*)"
    unread = [x for x in names if re.fullmatch(like_facts, x, re.I)]
    if unread := [x for x in unread if os.path.abspath(folder / x) not in read]:
        listed = ", ".join(map(repr, unread[:10])) + ", …" * (len(unread) > 10)
        logger.warning("%s: not read: %s; only train, facts, valid and test are", folder, listed)
    return files


def has_splits(folder: Path) -> bool:
    """Whether `folder` is one of facts, whatever else it holds."""
    names = [path.name for path in folder.glob("*")]
    return bool(_matching(folder, names, r"(train|training)(2id|-\d+-of-\d+(-\w+)?)?"))


def parquet_parts(folder: Path) -> list[str]:
    """The parts of one Parquet table, as Spark or Arrow write them, relative to its `folder`."""
    parts = []
    for path in sorted(x for x in folder.glob("*") if not x.name.startswith((".", "_"))):
        if path.is_file() and re.search(rf"(?i)\.(parquet|pq){_PACKED}$", path.name):
            parts.append(path.name)
        elif "=" in path.name and not path.is_symlink():
            parts += (f"{path.name}/{part}" for part in parquet_parts(path))
    return parts


def open_parts(folder: Path, parts: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
    """Each of the `parquet_parts` of `folder` in turn, with its content."""
    if (folder / "_delta_log").is_dir():
        raise InputError(f"{folder}: a Delta table's files hold deleted rows too; export it first")
    read = {part.partition("/")[0] for part in parts}
    if unread := sorted({path.parent.name for path in folder.glob("[!._]*/*.parquet")} - read):
        logger.warning("%s: the subfolders %r are not read", folder, unread[:10])
    for part in parts:
        with open_unpacked(folder / part) as stream:
            yield part, stream


def _matching(folder: Path, names: list[str], stems: str) -> list[str]:
    pattern = re.compile(rf"({stems})({_EXTENSION})?{_PACKED}", re.IGNORECASE)
    found = filter(pattern.fullmatch, names)
    return [name for name in found if not (folder / name).is_dir() or parquet_parts(folder / name)]
