"""A graph from one file, or from a folder of splits."""

import logging
import os
import re
from pathlib import Path

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.io.options import ReadOptions
from kgreason.io.text import StrPath
from kgreason.io.triples import read_triples

logger = logging.getLogger(__name__)

_SPLIT_NAMES = {
    "train": "train|training",
    "valid": "valid|dev|val|validation",
    "test": "test|testing",
}
# Forms that cannot be read are listed too, so that such a split is refused and not overlooked.
_EXTENSIONS = "txt|tsv|tab|csv|dat|pl|pro|facts|triples|xlsx?|parquet|nt|ttl|rdf|xml|jsonl?"


def read_graph(path: StrPath, options: ReadOptions | None = None) -> KnowledgeGraph:
    """Reads one file, whose facts all become evidence, or a folder with a file for each split.

    A folder needs `train`, and may have `valid` (or `dev`) and `test`.
    """
    if not os.path.isdir(path):
        return KnowledgeGraph.from_triples(read_triples(path))
    splits = {split: read_triples(file) for split, file in _split_files(Path(path)).items()}
    return KnowledgeGraph.from_triples(
        splits["train"], splits.get("valid", ()), splits.get("test", ())
    )


def _split_files(folder: Path) -> dict[str, Path]:
    try:
        names = sorted(entry.name for entry in folder.iterdir() if not entry.is_dir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from error
    files = {}
    for split, stems in _SPLIT_NAMES.items():
        pattern = re.compile(rf"({stems})(\.({_EXTENSIONS}))?(\.(gz|bz2|xz|zip))?", re.IGNORECASE)
        found = list(filter(pattern.fullmatch, names))
        if len(found) > 1:
            listed = " and ".join(map(repr, found))
            raise InputError(f"{folder}: {listed} could each be the {split} split; keep one")
        if found:
            files[split] = folder / found[0]
        elif near := [
            name for name in names if re.search(rf"(?i)(?<![a-z])({stems})(?![a-z])", name)
        ]:
            logger.warning(
                "%s: %r is not read; name it %s.txt if it is a split", folder, near[0], split
            )
    if "train" not in files:
        if "train2id.txt" in names:
            raise InputError(f"{folder}: this is an OpenKE folder of ids, which cannot be read")
        raise InputError(f"{folder}: the folder has no file such as train.txt or train.tsv")
    return files
