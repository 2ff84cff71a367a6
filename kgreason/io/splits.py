"""Which file of a folder is which split."""

import logging
import re
from pathlib import Path

from kgreason.errors import InputError

logger = logging.getLogger(__name__)

_SPLIT_NAMES = {
    "train": "train|training",
    "valid": "valid|dev|val|validation",
    "test": "test|testing",
}
# Forms that cannot be read are listed too, so that such a split is refused and not overlooked.
_EXTENSIONS = (
    "txt|tsv|tab|csv|dat|pl|pro|facts|triples|xls[xm]?|ods|parquet|pq|nt|n3|ttl|rdf|owl|xml|jsonl?"
)


def split_files(folder: Path) -> dict[str, Path]:
    """The file of "train", and those of "valid" and "test" if the folder has them."""
    try:
        names = sorted(entry.name for entry in folder.iterdir() if not entry.is_dir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from error
    files = {}
    for split, stems in _SPLIT_NAMES.items():
        # Some data sets come both by name and as OpenKE's ids.
        found = _matching(names, stems) or _matching(names, f"({stems})2id")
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
        raise InputError(f"{folder}: the folder has no file such as train.txt or train.tsv")
    return files


def _matching(names: list[str], stems: str) -> list[str]:
    pattern = re.compile(rf"({stems})(\.({_EXTENSIONS}))?(\.(gz|bz2|xz|zip))?", re.IGNORECASE)
    return list(filter(pattern.fullmatch, names))
