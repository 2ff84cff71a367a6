"""How large an input may be. The limits stop damaged and hostile files, not real ones."""

from kgreason.errors import InputError

MAX_LINE = 100_000
MAX_RULE_LINE = 10_000
MAX_RDF_NESTING = 100
MAX_BYTES = 2 * 2**30
MAX_PARQUET_ROWS = 50_000_000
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


def long_line(text: str, limit: int = MAX_LINE) -> int | None:
    """The number of the first line of `text` with more than `limit` characters."""
    start = 0
    while start + limit < len(text):
        if (end := text.rfind("\n", start, start + limit + 1)) < 0:
            return text.count("\n", 0, start) + 1
        start = end + 1
    return None


def check_lines(text: str, source: str, limit: int = MAX_LINE) -> None:
    if line := long_line(text, limit):
        raise InputError(f"{source}, line {line}: longer than the limit, {limit:,} characters")
