"""How large an input may be. The limits stop damaged and hostile files, not real ones."""

import numpy as np

from kgreason.errors import InputError

MAX_LINE = 100_000
MAX_RULE_LINE = 10_000
MAX_COLUMNS = 16_385  # A spreadsheet's, and a closing delimiter.
MAX_RDF_NESTING = 100
MAX_BYTES = 2 * 2**30
MAX_PARQUET_ROWS = MAX_IDS = 50_000_000
# Real triples shrink 5 to 40 times. A small file may do better by chance, so it is exempt.
MAX_RATIO, _SMALL = 200, 64 * 2**20


def unpacked_limit(packed_size: int) -> int:
    """The most bytes that a compressed file of `packed_size` bytes may hold."""
    return min(MAX_BYTES, max(_SMALL, MAX_RATIO * packed_size))


def too_large(source: str, limit: int) -> InputError:
    return InputError(
        f"{source}: the content is larger than {limit // 2**20:,} MiB; the limit is "
        f"{MAX_BYTES // 2**30} GiB, and {MAX_RATIO} times the size of a compressed file"
    )


def check_lines(text: str, source: str, limit: int = MAX_LINE, first_line: int = 1) -> None:
    start = 0
    while start + limit < len(text):
        if (end := text.rfind("\n", start, start + limit + 1)) < 0:
            line = text.count("\n", 0, start) + first_line
            raise InputError(f"{source}, line {line}: longer than the limit, {limit:,} characters")
        start = end + 1


def check_cells(widths: np.ndarray, widest: str) -> None:
    """Rows of these `widths` `[rows]` are padded to the row that messages call `widest`."""
    if widths.max() > MAX_COLUMNS or widths.max() * len(widths) > max(10**7, 10 * widths.sum()):
        raise InputError(f"{widest}: {widths.max():,} cells are too many for a row of this table")
