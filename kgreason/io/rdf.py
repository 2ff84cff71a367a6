"""RDF: N-Triples, N-Quads, Turtle, TriG, JSON-LD and RDF/XML. Nothing is ever fetched."""

import functools
import hashlib
import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, repeat
from types import ModuleType
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

from kgreason.data import NamedTriple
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


def looks_like_rdf(content: Decoded, source: str) -> bool:
    text = content.opening
    is_named_so = re.search(r"(?i)\.(ttl|n[tq3]|trig)(\.(gz|bz2|xz))?$", source)
    is_turtle = _TURTLE.match(text) and not _AMIE.match(text)
    return bool(is_named_so or is_turtle or _XML.match(text) or _is_json_ld(content.raw))


def read_rdf(content: Decoded, source: str) -> Table:
    """Statements between two resources are facts, but for those of rdf:type, which give types."""
    oxigraph = import_extra("pyoxigraph", "rdf", source)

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

    links: list[NamedTriple] = []
    literals: list[NamedTriple] = []
    labels: dict[str, tuple[Any, ...]] = {}
    other_values, unmapped = 0, set()
    for subject, predicate, value, _ in _parse(oxigraph, content.text, source):
        if predicate.value.startswith(_UNMAPPED):
            unmapped.add(iri_name(predicate.value))
            continue
        if isinstance(value, oxigraph.NamedNode | oxigraph.BlankNode):
            links.append((name(subject), name(predicate), name(value)))
            continue
        if isinstance(value, oxigraph.Literal):
            if isinstance(subject, oxigraph.BlankNode):
                literals.append((name(subject), predicate.value, str(value)))
            if predicate.value in _LABELS and (label := clean_name(value.value)):
                is_foreign = (value.language or "en").partition("-")[0].lower() != "en"
                rank = is_foreign, _LABELS.index(predicate.value), value.language or "", label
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

    scoped = _blank_names(blank, links + literals, content.text)
    links = [(scoped.get(h, h), r, scoped.get(t, t)) for h, r, t in links]
    facts = [link for link in links if link[1] != _TYPE]
    form = (
        f"RDF, {content.encoding}; "
        f"rdf:type statements taken as types: {len(links) - len(facts):,}, "
        f"labels: {len(labels):,}, other literals left out: {other_values:,}"
    )
    if not facts:
        raise InputError(f"{source}: no statement joins two entities ({form})")
    members = ((h, t) for h, r, t in links if r == _TYPE and t not in _CLASSES_OF_EVERYTHING)
    return Table.of_facts(
        facts,
        source,
        form,
        labels={scoped.get(node, node): rank[-1] for node, rank in labels.items()},
        types=largest_classes(members),
        default_labels={name: _local_name(name) for name in set().union(*facts)},
    )


def _parse(oxigraph: ModuleType, text: str, source: str) -> Iterator[Any]:
    """The statements of all the graphs in `text`."""
    form, syntax = ("N-Quads", "N_QUADS") if _QUAD.search(text) else ("Turtle or TriG", "TRIG")
    try:
        if _XML.match(text):
            form, syntax = "RDF/XML", "RDF_XML"
            text = _plain_xml(text)
        elif _is_json_ld(text):
            form, syntax = "JSON-LD", "JSON_LD"
            text = _offline_json_ld(text, source)
        # Triples that are nested thousands deep overflow the parser's stack.
        marks = re.findall(r"<<\(|\)>>", text) if "<<(" in text else []
        _check_depth(max(accumulate(1 if x == "<<(" else -1 for x in marks), default=0), source)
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


def _is_json_ld(text: str) -> bool:
    return bool(
        re.match(r'(?:[\s\[]|//.*)*+\{\s*+"', text) and re.search(r'"@(context|id)"\s*:', text)
    )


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


def _blank_names(nodes: set[str], links: list[NamedTriple], text: str) -> dict[str, str]:
    """A name for each blank node that is the same on every read, and that no other file has.

    It is the node's label, or else a digest of what is said of it, then a digest of all that the
    file says of its blank nodes.
    """
    nodes = {x for x in nodes if not SCOPED_BLANK_NODE.fullmatch(x)}
    written = {f"_:{label}" for label in _RANDOM_ID.findall(text)} if nodes else set()
    statements: dict[str, set[str]] = defaultdict(set)
    unnamed = {x for x in nodes - written if _RANDOM_ID.fullmatch(x, 2)}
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
