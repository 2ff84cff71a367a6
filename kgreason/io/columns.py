"""What a table's columns hold: by their labels, or by `--columns`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kgreason.errors import InputError
from kgreason.io.text import clean_name, excerpt

ROLES = ("head", "relation", "tail")
_ROLE_OF_LABEL = {
    **dict.fromkeys(["head", "subject", "source"], "head"),
    **dict.fromkeys(["relation", "predicate", "metaedge"], "relation"),
    **dict.fromkeys(["tail", "object", "target"], "tail"),
}
# These are too common as names to mark a header wherever they stand.
_ROLE_OF_WORD = _ROLE_OF_LABEL | {
    **dict.fromkeys(["h", "s", "subj", "src", "from", "entity1", "node1"], "head"),
    **dict.fromkeys(["r", "p", "rel", "pred", "relationship", "property", "edge"], "relation"),
    **dict.fromkeys(["t", "o", "obj", "dst", "to", "entity2", "node2"], "tail"),
}
_SUFFIX = re.compile(r"(?<=\w)[ _.-]?(id|name|type|label|entity|node)$")
# Neo4j's import tool, then APOC's export. `rdf:type` is a name and no label.
_NEO4J = re.compile(
    r"(?P<head>\w*:start[ _]id(\(.*\))?|_start)|(?P<relation>:type|_type)"
    r"|(?P<tail>\w*:end[ _]id(\(.*\))?|_end)"
)
# The columns of a table of nodes, the best first.
_NODE_LABELS = {
    "id": (r"_?id", r"\w*:id(\(.*\))?"),
    "label": ("label", "name(:string)?", "title(:string)?"),
    "type": ("type", "kind", "category", ":label", "_labels"),
}
_TRUTH = {
    **dict.fromkeys(["true", "yes", "positive", 1], True),
    **dict.fromkeys(["false", "no", "negative", 0, -1], False),
}

USAGE = "--columns with the labels or the positions of the head, the relation and the tail"

Positions = tuple[int, ...]


class Shape(NamedTuple):
    """The table that is wanted: one of facts, or with a `width` of 2 one of names and values.

    Attributes:
        labels, positions, is_order: the value of `--columns`. Words that can be labels or an
            order are kept as both.
    """

    labels: tuple[str, ...] = ()
    positions: Positions = ()
    is_order: bool = False
    width: int = 3

    @property
    def is_chosen(self) -> bool:
        return bool(self.labels or self.positions)

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether `cells` hold the chosen labels, or else the usual ones."""
        if self.width == 2:
            return bool(node_column(cells, "id") and node_column(cells, "label", "type"))
        usual = (self.positions or not self.labels) and all(_candidates(cells).values())
        return bool(usual) or self._has_labels(cells)

    def columns(self, first: Sequence[str], place: str) -> Positions:
        """Those of the head, the relation and the tail, for a `first` row, a header or not."""
        labels, shown = list(map(_fold, first)), excerpt(", ".join(first))
        if self._has_labels(first):
            if repeated := [label for label in self.labels if labels.count(label) > 1]:
                cause = f"several columns are called {excerpt(repeated[0])}; use positions"
                raise InputError(f"{place}: {cause}")
            found = tuple(map(labels.index, self.labels))
            # "object,predicate,subject" turns facts round, unless it only repeats the header.
            turns = self.is_order and (self.positions[1] != 1 or list(found) == sorted(found))
            return tuple(found[position] for position in self.positions) if turns else found
        if self.positions:
            return self.positions
        if self.labels:
            absent = " or ".join(excerpt(x) for x in self.labels if x not in labels)
            raise InputError(f"{place}: --columns: there is no column {absent} among {shown}")

        candidates = _candidates(first)
        missing = [role for role in ROLES if not candidates[role]]
        stems = [_SUFFIX.sub("", label) for label in labels]
        roles = list(map(role_of_word, stems))
        are_ends = stems[:2] == ["start", "end"] or roles[:2] == ["head", "tail"]
        if not missing and (twice := [role for role in ROLES if len(candidates[role]) > 1]):
            cause = f"has more than one column for the {twice[0]}"
        elif len(missing) == 1:
            words = (repr(x) for x, role in _ROLE_OF_LABEL.items() if role in missing)
            cause = f"has no column {' or '.join(words)}"
        elif missing and are_ends and len(labels) == 3 and min(map(len, labels)) > 1:
            cause = "is not in the usual order"
        elif missing and Shape(width=2).is_header(first):
            cause = "looks like that of a table of nodes, which is for --labels or --types"
        else:
            return (0, 1, 2) if missing else tuple(candidates[role][0] for role in ROLES)
        raise InputError(f"{place}: the header {shown} {cause}; use {USAGE}")

    def _has_labels(self, cells: Sequence[str]) -> bool:
        return bool(self.labels) and set(self.labels) <= set(map(_fold, cells))


def parse_columns(text: str | None) -> Shape:
    if text is None:
        return Shape()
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
        return Shape(labels, tuple(map(roles.index, ROLES)), is_order=True)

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
        return Shape(positions=positions)
    if all(re.fullmatch("[A-Z]", word) for word in words):  # A spreadsheet's letters.
        return Shape(labels, tuple(ord(word) - ord("A") for word in words))
    return Shape(labels)


def role_of_word(word: str) -> str | None:
    """The role that `word` suggests, be it a proper label or not."""
    return _ROLE_OF_WORD.get(_fold(word))


def truth_of(cell: str) -> bool | None:
    """What a cell such as `-1` or `TRUE` says, or None for any other."""
    try:
        return _TRUTH.get(float(cell.replace("−", "-").replace(",", ".")))
    except ValueError:
        return _TRUTH.get(cell.casefold())


def node_column(header: Sequence[str], *kinds: str) -> list[int]:
    """The columns that may hold a node's "id", "label" or "type", the best first."""
    labels = list(enumerate(map(_fold, header)))
    patterns = (pattern for kind in kinds for pattern in _NODE_LABELS[kind])
    return [i for pattern in patterns for i, label in labels if re.fullmatch(pattern, label)]


def listed_types(cell: str, label: str) -> list[str]:
    """The types in a `cell` under `label`: KGX and Neo4j list several."""
    mark = {"category": "|", ":label": ";", "_labels": ":"}.get(_fold(label), "\0")
    return list(filter(None, map(clean_name, cell.split(mark))))


def id_space(label: str) -> str:
    """What names start with under Neo4j's `:START_ID(Film)`: its 1 is not the person 1."""
    return f"{found[1]}:" if (found := re.search(r"(?i):(?:\w+_)?id\((.+)\)$", label)) else ""


def _candidates(cells: Sequence[str]) -> dict[str, list[int]]:
    """For each role, the columns whose labels name it best."""
    labels = list(map(_fold, cells))
    has_subject = any(re.fullmatch("(head|subject).?(id)?", label) for label in labels)
    ranks: dict[str | None, dict[int, tuple[int, ...]]] = {role: {} for role in (*ROLES, None)}
    for i, label in enumerate(labels):
        neo4j, stem = _NEO4J.fullmatch(label), _SUFFIX.sub("", label.removeprefix("?"))
        role = (_ROLE_OF_WORD if label[:1] == "?" else _ROLE_OF_LABEL).get(stem)
        # Beside a head or a subject, a "source" says where a fact comes from. KGX has the
        # original "relation" beside its "predicate". `head_id` counts where there is no `head`.
        is_aside = stem == "source" and has_subject
        is_aside |= stem == "relation" and {"subject", "predicate"} <= set(labels)
        rank = not neo4j, is_aside, not label.endswith(stem), not label.endswith("id")
        ranks[neo4j.lastgroup if neo4j else role][i] = rank
    return {x: [i for i in ranks[x] if ranks[x][i] == min(ranks[x].values())] for x in ROLES}


def _fold(label: str) -> str:
    return clean_name(label).casefold()
