"""RDF: N-Triples, N-Quads, Turtle, TriG, JSON-LD and RDF/XML. Nothing is ever fetched."""

import functools
import hashlib
import io
import json
import logging
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, repeat
from types import ModuleType
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from kgreason.data import NamedTriple
from kgreason.deferred import pd
from kgreason.errors import InputError
from kgreason.io.escapes import SCOPED_BLANK_NODE, from_iri
from kgreason.io.limits import MAX_RDF_NESTING
from kgreason.io.table import Table, largest_classes
from kgreason.io.text import Decoded, clean_name, excerpt, import_extra, library_message

logger = logging.getLogger(__name__)

_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
# In order of preference.
_LABELS = (
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
    "http://schema.org/name",
    "https://schema.org/name",
    "http://xmlns.com/foaf/0.1/name",
    "http://purl.org/dc/terms/title",
    "http://purl.org/dc/elements/1.1/title",
)
_CLASSES_OF_EVERYTHING = {
    "http://www.w3.org/2002/07/owl#NamedIndividual",
    "http://www.w3.org/2002/07/owl#Thing",
    "http://www.w3.org/2000/01/rdf-schema#Resource",
}

_START = r"(?:\s+|#.*)*+"
_NODE = r"(?:<[^\s>]*+>|_:\S++)"
_TURTLE = re.compile(
    rf"{_START}(?:@prefix\s|@base\s|(?i:prefix\s+\S*:|base)\s*<"
    rf"|(?:(?i:graph)\s++)?(?:{_NODE}\s*+)?\{{\s*+{_NODE}"
    rf"""|{_NODE}\s*+(?:<[^\s>]*+>|a\s)\s*+(?:\[\s*+<|[<_"'].*[.;,][ \t]*+(?:#.*)?$))""",
    re.MULTILINE,
)
# AMIE's facts look the same, but have tabs, and relations that are no IRIs.
_AMIE = re.compile(rf"{_START}[^\t\n]++\t *+<[^:>]*+> *+\t[^\t\n]*\.\s*$", re.MULTILINE)
_QUAD = re.compile(
    rf"""^\s?{_NODE}\s++<[^\s>]*+>\s++(?:{_NODE}|"(?:[^"\\\n]|\\.)*+"\S*+)\s++[<_]\S+[ \t]*\.""",
    re.MULTILINE,
)
_XML = re.compile(r"\s*+(?:<\?xml\s|<!--|<!DOCTYPE\s+(?:\w+:)?RDF|<(?:\w+:)?RDF\s)")
_XML_DECLARATION = re.compile(r"\A\s*+<\?xml\s[^>]*+>")
# The parser gives a node that has no name of its own 128 random bits.
_RANDOM_ID = re.compile(r"\b[0-9a-f]{24,32}\b")
# Relative IRIs are resolved against this, and lose it again. A file's own address would make its
# names depend on where it is kept.
_BASE, _UNMAPPED = "kgreason://base/file/", "kgreason://unmapped/"


def looks_like_rdf(content: Decoded) -> bool:
    text = content.opening
    is_named_so = re.search(r"(?i)\.(ttl|n[tq3]|trig)(\.(gz|bz2|xz))?$", content.source)
    is_turtle = _TURTLE.match(text) and not _AMIE.match(text)
    return bool(is_named_so or is_turtle or _XML.match(text) or _is_json_ld(content))


def read_rdf(content: Decoded) -> Table:
    """Statements between two resources are facts, but for those of rdf:type, which give types."""
    oxigraph = import_extra("pyoxigraph", "rdf", source := content.source)
    blank: set[str] = set()

    @functools.cache
    def iri_name(iri: str) -> str:
        relative = iri.removeprefix(_BASE).removeprefix(_UNMAPPED).removeprefix("kgreason://base")
        return clean_name(from_iri(relative)) or f"<{relative}>"

    def name(term: Any) -> str:
        if isinstance(term, oxigraph.NamedNode):
            return iri_name(term.value)
        blank.add(str(term))
        return str(term)

    ids, links = defaultdict[str, int](count().__next__), array("i")
    blank_links: list[NamedTriple] = []
    blank_values: list[NamedTriple] = []
    labels: dict[str, tuple[Any, ...]] = {}
    resources, other_values, unmapped = (oxigraph.NamedNode, oxigraph.BlankNode), 0, set()
    for subject, predicate, value, _ in _parse(oxigraph, content):
        if (iri := predicate.value).startswith(_UNMAPPED):
            unmapped.add(iri_name(iri))
            continue
        if isinstance(value, resources):
            head, relation, tail = name(subject), iri_name(iri), name(value)
            links.extend((ids[head], ids[relation], ids[tail]))
            if head in blank or tail in blank:
                blank_links.append((head, relation, tail))
            continue
        if isinstance(value, oxigraph.Literal):
            if isinstance(subject, oxigraph.BlankNode):
                blank_values.append((name(subject), iri, str(value)))
            if iri in _LABELS and (label := clean_name(value.value)):
                is_foreign = (value.language or "en").partition("-")[0].lower() != "en"
                rank = is_foreign, _LABELS.index(iri), value.language or "", label
                labels[name(subject)] = min(rank, labels.get(name(subject), rank))
                continue
        other_values += 1
    if other_values:
        logger.warning(
            "%s: %d statements have a literal value, which is no entity; they are left out",
            source,
            other_values,
        )
    if unmapped:
        keys = excerpt(", ".join(sorted(unmapped)))
        logger.warning("%s: the @context does not define %s; they are left out", source, keys)

    scoped = _blank_names(blank, blank_links + blank_values, content)
    names, rows = list(map(scoped.get, ids, ids)), np.asarray(links).reshape(-1, 3)
    is_type = rows[:, 1] == ids.get(_TYPE, -1)
    facts, typed = rows[~is_type], rows[is_type]
    form = (
        f"RDF, {content.encoding}; rdf:type statements taken as types: {len(typed):,}, "
        f"labels: {len(labels):,}, other literals left out: {other_values:,}"
    )
    if not len(facts):
        raise InputError(f"{source}: no statement joins two entities ({form})")
    members = ((names[head], names[tail]) for head, _, tail in typed)
    return Table.of_facts(
        facts,
        source,
        form,
        values=dict.fromkeys(range(3), pd.Index(names, object)),
        labels={scoped.get(node, node): rank[-1] for node, rank in labels.items()},
        types=largest_classes(x for x in members if x[1] not in _CLASSES_OF_EVERYTHING),
        default_labels={names[i]: _local_name(names[i]) for i in pd.unique(facts.ravel())},
    )


class _Blocks:
    """The blocks of a text, as a file for the parser."""

    def __init__(self, content: Decoded) -> None:
        self._blocks, self._block = content.blocks(), io.BytesIO()

    def read(self, size: int) -> bytes:
        if not (data := self._block.read(size)):
            self._block = io.BytesIO(next(self._blocks, "").encode())
        return data or self._block.read(size)


def _parse(oxigraph: ModuleType, content: Decoded) -> Iterator[Any]:
    """The statements of all the graphs in `content`."""
    form, syntax, source = "Turtle or TriG", "TRIG", content.source
    try:
        if _XML.match(content.opening):
            form, syntax = "RDF/XML", "RDF_XML"
            text: str | _Blocks = _plain_xml(content.text)
        elif _is_json_ld(content):
            form, syntax = "JSON-LD", "JSON_LD"
            text = _offline_json_ld(content.text, source)
        else:
            depth = 0
            for block in content.blocks():
                if syntax == "TRIG" and _QUAD.search(block):
                    form, syntax = "N-Quads", "N_QUADS"
                # Triples that are nested thousands deep overflow the parser's stack.
                for mark in re.findall(r"<<\(|\)>>", block) if depth or "<<(" in block else ():
                    _check_depth(depth := max(depth + (1 if mark == "<<(" else -1), 0), source)
            text = _Blocks(content)
        # Published files have IRIs with characters that are not allowed.
        syntax = getattr(oxigraph.RdfFormat, syntax)
        yield from oxigraph.parse(text, syntax, base_iri=_BASE, lenient=True)
    except InputError:
        raise
    except (SyntaxError, ValueError, OSError, MemoryError, RecursionError, expat.error) as error:
        number = getattr(error, "lineno", None)
        line = f", line {number}" if number else ""
        raise InputError(f"{source}{line}: no valid {form}: {library_message(error)}") from error


def _plain_xml(text: str) -> str:
    """`text` with no encoding of its own, since it is decoded, and with no entities."""
    text = _XML_DECLARATION.sub("", text)
    if "<!ENTITY" in text:  # Expat bounds their expansion, and refuses external ones.
        return ElementTree.tostring(ElementTree.fromstring(text), encoding="unicode")
    expat.ParserCreate().Parse(text, True)  # The RDF parser takes a cut document for a whole one.
    return text


def _is_json_ld(content: Decoded) -> bool:
    is_json = re.match(r'(?:[\s\[]|//.*)*+\{\s*+"', content.opening)
    return bool(is_json and re.search(r'"@(context|id)"\s*:', content.text))


def _offline_json_ld(text: str, source: str) -> str:
    """`text`, if it needs no other document. Keys that JSON-LD would drop get `_UNMAPPED` IRIs."""

    def check(value: Any, key: str, depth: int) -> None:
        _check_depth(depth, source)
        if isinstance(value, str) and key in ("@context", "@import"):
            cause = f"the JSON-LD context {excerpt(value)} is another document, and none is fetched"
            raise InputError(f"{source}: {cause}; put its content there, or convert to N-Quads")
        if isinstance(value, dict | list):
            for name, part in value.items() if isinstance(value, dict) else zip(repeat(key), value):
                check(part, name, depth + 1)

    check(json.loads(text), "", 0)
    return f'{{"@context": {{"@vocab": "{_UNMAPPED}"}}, "@graph": {text}}}'


def _check_depth(depth: int, source: str) -> None:
    if depth > MAX_RDF_NESTING:
        raise InputError(f"{source}: terms are nested deeper than the limit, {MAX_RDF_NESTING}")


def _blank_names(nodes: set[str], links: list[NamedTriple], content: Decoded) -> dict[str, str]:
    """A name for each blank node that is the same on every read, and that no other file has.

    It is the node's label, or else a digest of what is said of it, then a digest of all that the
    file says of its blank nodes.
    """
    nodes = {x for x in nodes if not SCOPED_BLANK_NODE.fullmatch(x)}
    statements: dict[str, set[str]] = defaultdict(set)
    unnamed = {x for x in nodes if _RANDOM_ID.fullmatch(x, 2)}
    for block in content.blocks() if unnamed else ():
        unnamed.difference_update(f"_:{label}" for label in _RANDOM_ID.findall(block))
    for head, relation, tail in links:
        for node, way, other in ((head, ">", tail), (tail, "<", head)):
            if node in nodes:
                statements[node].add(f"{way} {relation} {'' if other in unnamed else other}")
    own = {x: f"_:b{_digest(lines)}" if x in unnamed else x for x, lines in statements.items()}
    scope = _digest(own[x] + _digest(lines) for x, lines in statements.items())
    names, taken = {}, Counter[str]()
    for node, label in own.items():
        taken[label] += 1
        names[node] = label + f"-{taken[label]}" * (taken[label] > 1) + f".{scope}"
    return names


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:12]


def _local_name(name: str) -> str:
    if SCOPED_BLANK_NODE.fullmatch(name):
        return name.rpartition(".")[0]
    if not re.match(r"[A-Za-z][\w+.-]*+:\S|#", name):
        return name
    last = re.split("[#/]" if re.search("[#/]", name) else ":", name.rstrip("#/"))[-1]
    return clean_name(unquote(last)) or name
