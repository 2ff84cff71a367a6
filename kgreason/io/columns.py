"""Which columns hold the head, the relation and the tail: by a header, or by `--columns`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kgreason.errors import InputError
from kgreason.io.text import clean_name, excerpt

ROLES = ("head", "relation", "tail")
ROLE_OF_LABEL = {
    **dict.fromkeys(["head", "subject", "source"], "head"),
    **dict.fromkeys(["relation", "predicate"], "relation"),
    **dict.fromkeys(["tail", "object", "target"], "tail"),
}
# These are too common as names to mark a header wherever they stand.
_ROLE_OF_WORD = ROLE_OF_LABEL | {
    **dict.fromkeys(["h", "s", "subj", "src", "from", "entity1", "node1"], "head"),
    **dict.fromkeys(["r", "p", "rel", "pred", "relationship", "property", "edge"], "relation"),
    **dict.fromkeys(["t", "o", "obj", "dst", "to", "entity2", "node2"], "tail"),
}
_SUFFIX = re.compile(r"(?<=\w)[ _.-]?(id|name|type|label|entity|node)$")

USAGE = "--columns with the labels or the positions of the head, the relation and the tail"

Positions = tuple[int, ...]


class Choice(NamedTuple):
    """The value of `--columns`. Words that can be labels or an order are kept as both."""

    labels: tuple[str, ...] = ()
    positions: Positions = ()
    is_order: bool = False


def parse_choice(text: str | None) -> Choice | None:
    if text is None:
        return None
    mark = next((mark for mark in "\t,;|" if mark in text), None)
    words = [clean_name(word).strip("\"'") for word in text.strip("()[] ").split(mark)]
    if len(words) == 1 and len(words[0]) == 3:  # As in "htr".
        words = list(words[0])
    pairs = [re.split("[=:]", word, maxsplit=1) for word in words]
    named = {role_of_word(pair[0]): pair[1].strip() for pair in pairs if len(pair) == 2}
    roles = [role_of_word(word) for word in words]
    if len(words) == 3 and set(named) == set(ROLES):
        words = [named[role] for role in ROLES]
    elif all(roles.count(role) == 1 for role in ROLES):
        labels = tuple(map(_fold, words)) if len(words) == 3 else ()
        return Choice(labels, tuple(map(roles.index, ROLES)), is_order=True)

    labels = tuple(map(_fold, words))
    if len(labels) != 3 or len(set(labels)) != 3:
        raise InputError(
            f"--columns {excerpt(text)}: give three different header labels or positions, for the "
            "head, the relation and the tail, or the file's order, such as head,tail,relation"
        )
    if all(re.fullmatch("[0-9]{1,5}", word) for word in words):
        positions = tuple(int(word) - 1 for word in words)
        if min(positions) < 0 or len(set(positions)) < 3:
            raise InputError(f"--columns {excerpt(text)}: positions differ, and start at 1")
        return Choice(positions=positions)
    if all(re.fullmatch("[A-Z]", word) for word in words):  # A spreadsheet's letters.
        return Choice(labels, tuple(ord(word) - ord("A") for word in words))
    return Choice(labels)


def role_of_word(word: str) -> str | None:
    """The role that `word` suggests, be it a proper label or not."""
    return _ROLE_OF_WORD.get(_fold(word))


def roles_of_labels(cells: Sequence[str]) -> list[str | None]:
    """The role of each cell as a label. `head_id` counts where there is no plain `head`."""
    exact = [ROLE_OF_LABEL.get(_fold(cell)) for cell in cells]
    loose = (ROLE_OF_LABEL.get(_SUFFIX.sub("", _fold(cell))) for cell in cells)
    return [
        role or (near if near not in exact else None)
        for role, near in zip(exact, loose, strict=True)
    ]


def is_header(cells: Sequence[str], choice: Choice | None) -> bool:
    """Whether `cells` hold the chosen labels, or else the usual ones."""
    if _has_chosen_labels(cells, choice):
        return True
    return (choice is None or bool(choice.positions)) and set(ROLES) <= set(roles_of_labels(cells))


def header_columns(header: Sequence[str], choice: Choice | None) -> Positions:
    """The three columns under a `header` for which `is_header` holds."""
    if choice is None:
        return tuple(_column(role, header) for role in ROLES)
    if not _has_chosen_labels(header, choice):
        return choice.positions
    labels = list(map(_fold, header))
    if repeated := [label for label in choice.labels if labels.count(label) > 1]:
        raise InputError(f"several columns are called {excerpt(repeated[0])}; use positions")
    found = tuple(map(labels.index, choice.labels))
    # "object,predicate,subject" turns facts round, unless it only repeats what the header says.
    if choice.is_order and (choice.positions[1] != 1 or list(found) == sorted(found)):
        return tuple(found[position] for position in choice.positions)
    return found


def _has_chosen_labels(cells: Sequence[str], choice: Choice | None) -> bool:
    return bool(choice and choice.labels and set(choice.labels) <= set(map(_fold, cells)))


def _column(role: str, header: Sequence[str]) -> int:
    columns = [i for i, found in enumerate(roles_of_labels(header)) if found == role]
    if len(columns) > 1:  # Beside a head or a subject, a "source" says where a fact comes from.
        columns = [i for i in columns if not _fold(header[i]).startswith("source")]
    if len(columns) != 1:
        raise InputError(f"the header has more than one column for the {role}; use {USAGE}")
    return columns[0]


def _fold(label: str) -> str:
    return clean_name(label).casefold()
