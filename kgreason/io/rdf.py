"""RDF: N-Triples, Turtle and RDF/XML. Nothing that a file refers to is ever fetched."""

import functools
import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from types import ModuleType
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

from kgreason.data import NamedTriple
from kgreason.data.encoding import CodedTriples
from kgreason.errors import InputError
from kgreason.io.escapes import from_iri
from kgreason.io.extras import import_extra
from kgreason.io.limits import MAX_RDF_NESTING
from kgreason.io.reading import Reading
from kgreason.io.text import Decoded, clean_name, library_message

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
    rf"""|{_NODE}\s*+(?:<[^\s>]*+>|a\s)\s*+(?:\[\s*+<|[<_"'].*[.;,][ \t]*+(?:#.*)?$))""",
    re.MULTILINE,
)
_XML = re.compile(r"\s*+(?:<\?xml\s|<!--|<!DOCTYPE\s+(?:\w+:)?RDF|<(?:\w+:)?RDF\s)")
_XML_DECLARATION = re.compile(r"\A\s*+<\?xml\s[^>]*+>")
# The parser gives a node that has no name of its own 128 random bits.
_RANDOM_ID = re.compile(r"\b[0-9a-f]{24,32}\b")


def looks_like_rdf(text: str, source: str) -> bool:
    is_named_so = re.search(r"(?i)\.(ttl|nt|n3)(\.(gz|bz2|xz))?$", source)
    return bool(is_named_so or _XML.match(text) or _TURTLE.match(text))


def read_rdf(content: Decoded, source: str) -> Reading:
    """Statements between two resources are facts, but for those of rdf:type, which give types."""
    oxigraph = import_extra("pyoxigraph", "rdf", source)
    is_xml = bool(_XML.match(content.text))
    text = _plain_xml(content.text, source) if is_xml else content.text
    _check_nesting(text, source)
    iri_name = functools.cache(lambda iri: clean_name(from_iri(iri)) or iri)

    def name(term: Any) -> str:
        return iri_name(term.value) if isinstance(term, oxigraph.NamedNode) else str(term)

    links: list[NamedTriple] = []
    literals: list[NamedTriple] = []
    labels: dict[str, tuple[Any, ...]] = {}
    other_values = 0
    for subject, predicate, value, _ in _parse(oxigraph, text, is_xml, source):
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

    stable = _stable_names(links, literals, text)
    links = [(stable.get(h, h), r, stable.get(t, t)) for h, r, t in links]
    facts = CodedTriples.of(link for link in links if link[1] != _TYPE)
    form = (
        f"{'RDF/XML' if is_xml else 'Turtle or N-Triples'}, {content.encoding}; "
        f"rdf:type statements taken as types: {len(links) - len(facts):,}, "
        f"labels: {len(labels):,}, other literals left out: {other_values:,}"
    )
    if not len(facts):
        raise InputError(f"{source}: no statement joins two entities ({form})")
    return Reading(
        facts,
        form,
        labels={stable.get(node, node): rank[-1] for node, rank in labels.items()},
        types=_types(links),
        default_labels={name: _local_name(name) for name in facts.entities + facts.relations},
    )


def _plain_xml(text: str, source: str) -> str:
    """`text` with no encoding of its own, since it is decoded, and with no entities."""
    text = _XML_DECLARATION.sub("", text)
    try:
        if "<!ENTITY" in text:  # Expat bounds their expansion, and refuses external ones.
            return ElementTree.tostring(ElementTree.fromstring(text), encoding="unicode")
    except (ElementTree.ParseError, RecursionError) as error:
        raise InputError(f"{source}: this is no valid RDF/XML: {library_message(error)}") from error
    return text


def _check_nesting(text: str, source: str) -> None:
    """Triples that are nested thousands deep overflow the parser's stack."""
    marks = re.findall(r"<<\(|\)>>", text) if "<<(" in text else []
    if max(accumulate(1 if x == "<<(" else -1 for x in marks), default=0) > MAX_RDF_NESTING:
        raise InputError(f"{source}: triples are nested deeper than the limit, {MAX_RDF_NESTING}")


def _parse(oxigraph: ModuleType, text: str, is_xml: bool, source: str) -> Iterator[Any]:
    syntax = oxigraph.RdfFormat.RDF_XML if is_xml else oxigraph.RdfFormat.TURTLE
    try:
        if is_xml:  # The RDF parser takes a document that is cut short for a whole one.
            expat.ParserCreate().Parse(text, True)
        # Published files have relative IRIs, and IRIs with characters that are not allowed.
        yield from oxigraph.parse(text, syntax, lenient=True)
    except (SyntaxError, ValueError, OSError, MemoryError, expat.ExpatError) as error:
        line = f", line {number}" if (number := getattr(error, "lineno", None)) else ""
        form = "RDF/XML" if is_xml else "Turtle or N-Triples"
        raise InputError(f"{source}{line}: no valid {form}: {library_message(error)}") from error


def _stable_names(
    links: list[NamedTriple], literals: list[NamedTriple], text: str
) -> dict[str, str]:
    """For each blank node that the file does not name, a name made from what is said of it."""
    nodes = {x for h, _, t in links for x in (h, t) if x[:2] == "_:" and _RANDOM_ID.match(x, 2)}
    if not nodes:
        return {}
    nodes -= {f"_:{written}" for written in _RANDOM_ID.findall(text)}
    statements: dict[str, list[str]] = defaultdict(list)
    for head, relation, tail in links + literals:
        if head in nodes:
            statements[head].append(f"> {relation} {'' if tail in nodes else tail}")
        if tail in nodes:
            statements[tail].append(f"< {relation} {'' if head in nodes else head}")
    names, taken = {}, Counter[str]()
    for node, lines in statements.items():
        digest = hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:12]
        taken[digest] += 1
        names[node] = f"_:b{digest}" + (f"-{taken[digest]}" if taken[digest] > 1 else "")
    return names


def _types(links: list[NamedTriple]) -> dict[str, str]:
    """Each entity's largest class, which is the one that rules out the fewest answers."""
    members = {(h, t) for h, r, t in links if r == _TYPE and t not in _CLASSES_OF_EVERYTHING}
    size = Counter(kind for _, kind in members)
    return dict(sorted(members, key=lambda member: (size[member[1]], member[1])))


def _local_name(name: str) -> str:
    if name.startswith("_:") or not re.match(r"[A-Za-z][\w+.-]*+:\S|#", name):
        return name
    last = re.split("[#/]" if re.search("[#/]", name) else ":", name.rstrip("#/"))[-1]
    return clean_name(unquote(last)) or name
