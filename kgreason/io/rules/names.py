"""Matching the names in another tool's rules to those of a graph."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from kgreason.data import KnowledgeGraph
from kgreason.io.escapes import from_iri
from kgreason.logic import Rule

logger = logging.getLogger(__name__)

_PREFIXED = re.compile(r"([A-Za-z][\w.-]*:)(?!//)(.+)")
_IRI = re.compile(r"([A-Za-z][\w+.-]*:.*[#/])([^#/]+)")


def in_names_of(rules: Sequence[Rule], graph: KnowledgeGraph) -> list[Rule]:
    """`rules`, with the names that `graph` lacks spelled as it spells them, where that is clear.

    AMIE writes an IRI as `<http://x.org/a>` or `p0:a`, and AnyBURL's `SAFE_PREFIX_MODE` puts an
    `r` before each relation and an `e` before each entity.
    """
    relations = {atom.relation for rule in rules for atom in (rule.head, *rule.body)}
    constants = {name for rule in rules for name in rule.constants}
    own = set(graph.relation_names)
    if not relations <= own and relations <= {f"r{name}" for name in own}:
        spelling = {name: name[1:] for name in relations | constants if name[:1] in "re"}
        logger.warning("the rules' names are read without the r and e of AnyBURL's prefix mode")
    else:
        own |= set(graph.entity_names)
        plain = {name: _unbracketed(name) for name in (relations | constants) - own}
        spelling = {name: bare for name, bare in plain.items() if bare in own}
        if unknown := set(plain.values()) - own:
            iris = _expanded(unknown, own)
            spelling |= {name: iris[bare] for name, bare in plain.items() if bare in iris}
    return [rule.labelled(spelling) for rule in rules] if spelling else list(rules)


def _unbracketed(name: str) -> str:
    return from_iri(name[1:-1]) if name.startswith("<") and name.endswith(">") else name


def _expanded(names: Collection[str], iris: Collection[str]) -> dict[str, str]:
    """An undeclared prefix stands for the namespace that has the most of its names, if one does."""
    ends: dict[str, set[str]] = defaultdict(set)
    for found in filter(None, map(_PREFIXED.fullmatch, sorted(names))):
        ends[found[1]].add(found[2])
    namespaces = defaultdict(list)
    for found in filter(None, map(_IRI.fullmatch, iris if ends else ())):
        namespaces[found[2]].append(found[1])
    expanded: dict[str, str] = {}
    taken: set[str] = set()
    for prefix, its_ends in sorted(ends.items(), key=lambda entry: -len(entry[1])):
        votes = Counter(
            space for end in its_ends for space in namespaces[end] if space not in taken
        )
        most = max(votes.values(), default=0)
        best = sorted(space for space, count in votes.items() if count == most)
        if len(best) == 1:
            logger.warning("in the rules, the prefix %r is read as %r", prefix, best[0])
            taken.add(best[0])
            expanded |= {prefix + end: best[0] + end for end in its_ends}
        elif best:
            logger.warning(
                "in the rules, the prefix %r could be %r or %r; write its names in full",
                *(prefix, *best[:2]),
            )
    return expanded
