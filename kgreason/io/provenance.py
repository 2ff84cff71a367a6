"""Facts as RDF statements that carry their probability, their proofs and their origin."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from kgreason.io.escapes import to_term
from kgreason.logic import Atom, Rule

_PREFIXES = """\
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
@prefix prov: <http://www.w3.org/ns/prov#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
@prefix kg: <urn:kgreason:term:> .
"""
_PLAIN_FIELDS = ("probability", "score", "kind", "action", "source", "by")


def format_turtle(records: Iterable[Mapping[str, Any]]) -> str:
    """Turtle with an `rdf:Statement` for each of `records`, which describes it and asserts nothing.

    Args:
        records: the JSON of findings or of changes. One that is `asserted` is also a plain triple.
    """
    blocks = [_PREFIXES]
    for record in records:
        if record.get("asserted"):
            blocks.append("{} {} {} .\n".format(*_terms(record["fact"])))
        proofs = record.get("proofs") or filter(None, [record.get("proof")])
        properties = _statement(record["fact"], record)
        properties += [
            "kg:proof [ " + " ;\n        ".join(_proof(proof)) + " ]" for proof in proofs
        ]
        if record.get("time"):
            properties.append(f"prov:generatedAtTime {_literal(record['time'])}^^xsd:dateTime")
        blocks.append("[] " + " ;\n    ".join(properties) + " .\n")
    return "\n".join(blocks)


def _statement(fact: list[str], fields: Mapping[str, Any]) -> list[str]:
    roles = zip(("subject", "predicate", "object"), _terms(fact), strict=True)
    given = (name for name in _PLAIN_FIELDS if fields.get(name) is not None)
    return [
        "a rdf:Statement",
        *(f"rdf:{role} {term}" for role, term in roles),
        *(f"kg:{name} {_literal(fields[name])}" for name in given),
    ]


def _proof(proof: Mapping[str, Any]) -> list[str]:
    properties = [f"kg:score {_literal(proof['score'])}"]
    if pattern := proof.get("rule"):
        head, *body = map(Atom.from_pattern, [pattern["head"], *pattern["body"]])
        properties.append(f"kg:rule {_literal(str(Rule(head, tuple(body))))}")
    for child in proof["children"]:
        premise = _statement(child["atom"], {"kind": child["kind"]})
        premise += [f"kg:proof [ {' ; '.join(_proof(child))} ]"] if child["children"] else []
        properties.append(f"prov:wasDerivedFrom [ {' ; '.join(premise)} ]")
    return properties


def _terms(fact: list[str]) -> list[str]:
    return [to_term(name, predicate=place == 1) for place, name in enumerate(fact)]


def _literal(value: str | float) -> str:
    """Turtle's strings have JSON's escapes, and its doubles are the numbers with an exponent."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else f"{value:.6e}"
