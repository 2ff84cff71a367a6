"""Names in any writing system, for matplotlib, which looks for no font by itself."""

import re
from contextlib import suppress
from functools import lru_cache
from unicodedata import bidirectional

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font


def font_families(text: str, first: str) -> list[str]:
    """The family `first`, and then installed ones for the characters of `text` that it lacks."""
    return list(_families(frozenset(text) - {"\n"}, first))


def in_reading_order(text: str) -> str:
    """Keeps right-to-left names from swapping places across the quotes and the comma."""
    if not any(bidirectional(character) in ("R", "AL") for character in text):
        return text
    return "\u200e" + re.sub(r"'(?=[(),])", "\u200e'", text)


@lru_cache(maxsize=64)
def _families(characters: frozenset[str], first: str) -> tuple[str, ...]:
    def lacks(file: str, wanted: frozenset[str]) -> frozenset[str]:
        font = get_font(file)
        return frozenset(c for c in wanted if not font.get_char_index(ord(c)))

    families, missing = [first], lacks(findfont(FontProperties(family=[first])), characters)
    plain = (f for f in fontManager.ttflist if f.style == "normal" and f.weight == 400)
    for font in sorted(plain, key=lambda font: ("Sans" not in font.name, font.name)):
        if not missing:
            break
        with suppress(OSError, RuntimeError):  # The list may name fonts that are gone.
            # "Last Resort" has a placeholder for every character.
            if "Last Resort" not in font.name and (left := lacks(font.fname, missing)) != missing:
                families.append(font.name)
                missing = left
    return tuple(families)
