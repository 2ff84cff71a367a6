"""From the cells of a table to its facts, column by column."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from kgreason.data.encoding import CodedTriples
from kgreason.deferred import pd
from kgreason.errors import InputError
from kgreason.io.cells import value_name
from kgreason.io.columns import ROLES, Shape, id_space, listed_types, node_column, truth_of
from kgreason.io.delimited import NAMES
from kgreason.io.escapes import from_cells
from kgreason.io.layout import Layout, find_layout
from kgreason.io.table import Table, largest_classes, merged_values
from kgreason.io.text import clean_names, excerpt

logger = logging.getLogger(__name__)

# The columns that say whether a row is negated (KGX, SSSOM, GAF), rejected in a review, or true.
TRUTH_LABEL = re.compile(
    r"(?i)(?:(?P<negation>negated|predicate_modifier)|(?P<qualifier>qualifier)"
    r"|(?P<decision>decision)|labels?|truth|is_true)(?::\w+)?"
)
_ENOUGH_TO_TELL = 100
_Namer = Callable[[list[str]], list[str]]


@dataclass(frozen=True, eq=False)
class Facts:
    """What the rows of `table` state, in order and with their repeats.

    Attributes:
        positions, is_false: `[n]`: where each of `stated` is in the table, and if it is denied.
    """

    table: Table
    layout: Layout
    stated: CodedTriples
    positions: np.ndarray
    is_false: np.ndarray

    @property
    def true(self) -> CodedTriples:
        return self.stated.select(~self.is_false)

    @property
    def false(self) -> CodedTriples:
        return self.stated.select(self.is_false)


def find_facts(table: Table, shape: Shape, layout: Layout | None = None) -> Facts:
    """Every row is a fact or an error, but for titles, headers, empty rows and APOC's nodes."""
    layout = layout or find_layout(table, shape)
    first = int(table.cells.index.searchsorted(layout.start))
    rows, name = slice(first, None), namer(table, layout)
    for (number, column), cause in table.faults.items():
        if number >= layout.start and column in layout.columns:
            raise table.error(number, f"the {ROLES[layout.columns.index(column)]} {cause}")
    stated = _code_facts(table, rows, layout, name)

    # Only these rows get a closer look, one by one.
    labels = [] if table.header is not None else name(list(layout.header))
    odd = stated.mentions(entities=[""], relations=["", *labels])
    if table.widths is not None:
        odd |= table.widths[first:] < layout.width
    if table.widths is not None or not (layout.header or shape.is_chosen):
        for column in table.cells.columns[layout.width :]:
            codes, values = table.coded(column, rows)
            odd |= np.asarray(values != "")[codes]
    kept = ~odd
    kept[odd] = _are_facts(table, layout, first + np.flatnonzero(odd), shape)
    positions = first + np.flatnonzero(kept)
    is_false = _find_false(table, layout, positions, shape)
    return Facts(table, layout, stated.select(kept), positions, is_false)


def namer(table: Table, layout: Layout) -> _Namer:
    """What turns the text of cells into names."""
    labels = tuple(layout.header[i] for i in layout.columns if i < len(layout.header))
    if table.has_brackets:
        return lambda texts: clean_names(re.sub("^<(.+)>$", r"\1", x) for x in clean_names(texts))
    if table.is_spreadsheet and labels == ROLES:  # It may be our own CSV.
        return lambda texts: clean_names(from_cells(texts))
    return clean_names


def _code_facts(table: Table, rows: slice, layout: Layout, name: _Namer) -> CodedTriples:
    ids, values = np.empty((3, len(table.cells.index[rows])), np.int64), []
    for column, own in zip(layout.columns, ids, strict=True):
        own[:], texts = table.coded(column, rows)
        if space := id_space("".join(layout.header[column : column + 1])):
            texts = pd.Index([x and space + x for x in map(value_name, texts)])
        values.append(texts)
    entities, relations = _names(values[::2], ids[::2], name), _names(values[1:2], ids[1:2], name)
    return CodedTriples(entities, relations, torch.from_numpy(ids).T)


def _names(lists: list[pd.Index], codes: np.ndarray, name: _Namer) -> list[str]:
    """The distinct names in `lists`. Each row of `codes` then points into these, not its list."""
    places, values = merged_values(lists)
    # The graph sorts its names, and passes over them faster if they were made in that order.
    is_text = values.inferred_type == "string"
    order = values.argsort() if is_text else np.arange(len(values))
    spelled = values.take(order).tolist()
    names = name(spelled if is_text else list(map(value_name, spelled)))
    ids = np.empty(len(values), np.int64)
    ids[order] = np.arange(len(values))
    if names != spelled:
        merged = {text: i for i, text in enumerate(dict.fromkeys(names))}
        names, ids = list(merged), np.array([merged[text] for text in names], np.int64)[ids]
    for own, place in zip(codes, places, strict=True):
        own[:] = ids[place][own]
    return names


def _are_facts(table: Table, layout: Layout, positions: np.ndarray, shape: Shape) -> list[bool]:
    """Judges the rows at `positions`. Those of nodes give the table its labels and types."""
    header, verdicts, members = layout.header, [], []
    label, kind = (node_column(header, x)[:1] for x in ("label", "type"))
    ids = [i for i, text in enumerate(header) if text.casefold() == "_id"]
    for number, cells in table.rows(positions):
        names = [cells[i] if i < len(cells) else "" for i in layout.columns]
        # Files that were joined end to end repeat the header.
        is_skipped = not any(cells) or tuple(cells) == header
        verdicts.append(all(names) and not is_skipped)
        may_be_wider = table.widths is None and (header or shape.is_chosen)
        if is_skipped:
            continue
        if len(cells) < layout.width or (any(cells[layout.width :]) and not may_be_wider):
            raise table.error(number, _wrong_width(table, layout, cells))
        if ids and (node := cells[ids[0]]) and not any(names):
            table.labels.update((node, cells[i]) for i in label if cells[i])
            members += [(node, x) for i in kind for x in listed_types(cells[i], header[i])]
        elif not all(names):
            raise table.error(number, f"the {ROLES[names.index('')]} is empty")
    table.types |= largest_classes(members)
    return verdicts


def _wrong_width(table: Table, layout: Layout, cells: list[str]) -> str:
    mark = table.delimiter
    cause = f"expected {layout.width} columns"
    cause += f" separated by {NAMES.get(mark, repr(mark))}s" if mark else ""
    cause += f", found {len(cells)} in {excerpt((mark or ', ').join(cells))}"
    if len(cells) == 1:
        return f"{cause}; --delimiter names another separator"
    if len(cells) > layout.width and not layout.header:
        return f"{cause}; further columns need a header that names the three, or --columns"
    return cause


def truth_columns(layout: Layout) -> Iterator[tuple[int, re.Match[str]]]:
    """The columns that may say whether a row is true, each with the match of its label."""
    is_fourth = not layout.header and layout.width == max(layout.columns) + 2
    # Outside our own sheets, what was rejected may be a paper or a loan.
    is_sheet = set(ROLES) <= set(map(str.casefold, layout.header))
    for column, label in [(layout.width - 1, "label")] if is_fourth else enumerate(layout.header):
        kind = TRUTH_LABEL.fullmatch(label)
        if kind and column not in layout.columns and (is_sheet or not kind["decision"]):
            yield column, kind


def _find_false(table: Table, layout: Layout, positions: np.ndarray, shape: Shape) -> np.ndarray:
    """`[n]`: whether each of the rows at `positions` is negated, or labelled as false."""
    is_false = np.zeros(len(positions), bool)
    for column, kind in truth_columns(layout):
        ids, values = table.coded(column, positions, as_text=True)
        words = _names([values], ids[None], clean_names)
        said = [_says_false(word, kind.lastgroup) for word in words]
        unclear = np.array([x is None for x in said], bool)[ids]
        # A "label" may be a text to display, and a chosen layout may have any further column.
        is_other = 2 * unclear.sum() > len(ids) if layout.header else shape.is_chosen
        if unclear.any() and not kind.lastgroup and is_other:
            if len(words) == 2:
                logger.warning("%s: the labels %r are not read as truth", table.source, words)
        elif unclear.any():
            number, word = table.cells.index[positions[unclear][0]], words[ids[unclear][0]]
            cause = f"{excerpt(word)} under {excerpt(kind.string)} says neither true nor false"
            raise table.error(number, f"{cause}; correct it, or give the column another header")
        else:
            is_false |= np.array(said, bool)[ids]
    return is_false


def _says_false(word: str, kind: str | None) -> bool | None:
    if kind == "decision":
        return word.casefold().startswith("reject")
    denies = re.match(r"(?i)(sssom:negatedpredicate|not)\b", word) is not None
    if kind == "qualifier" or (kind == "negation" and (denies or not word)):
        return denies
    truth = truth_of(word)
    return truth if kind == "negation" or truth is None else not truth


def check_plausible(facts: Facts, shape: Shape) -> None:
    """Looks for signs that a table was misread."""
    stated, source = facts.stated, facts.table.source
    if facts.table.is_ordered or not len(stated):
        return
    # A header in unknown words is a fact whose names, its relation too, occur nowhere else.
    (head, relation, tail), rest = stated.ids[0].tolist(), stated.ids.numpy()[1:]
    is_alone = len(rest) >= 5 * len(stated.relations) and relation not in rest[:, 1]
    if is_alone and head not in rest[:, ::2] and tail not in rest[:, ::2]:
        logger.warning(
            "%s: no other row has the names of the first fact; if it is a header, use --columns %s",
            source,
            excerpt(",".join(next(iter(stated)))),
        )
    relations = len(stated.relations)
    if shape.is_chosen or len(stated) < _ENOUGH_TO_TELL or 4 * relations <= len(stated.entities):
        return
    heads, tails = (len(stated.ids[:, i].unique()) for i in (0, 2))
    found = f"{source}: the relation column has {relations} distinct values in {len(stated)} rows"
    advice = "state the order with --columns, such as --columns head,tail,relation"
    if relations > 0.9 * len(stated):
        raise InputError(f"{found}, so it hardly holds relations; {advice}")
    if relations > 4 * min(heads, tails) and 2 * relations > max(heads, tails):
        logger.warning("%s, and another column only %d; %s", found, min(heads, tails), advice)
