import json
import logging
import sys

import pyoxigraph
import pytest

from kgreason.errors import InputError
from kgreason.io import format_ntriples, read_graph, read_triples

X = "http://example.org/"
TURTLE = f"""# People
@prefix : <{X}> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:zoë a :Person, :Author ; rdfs:label "Zoé"@fr, "Zoë Baker"@en ; :age 41 ; :knows :bob .
:bob a :Person ; :livesIn <{X}places#New%20York> ; :note "x" .
:knows rdfs:label "is friends with" .
"""
FACTS = [(f"{X}bob", f"{X}livesIn", f"{X}places#New%20York"), (f"{X}zoë", f"{X}knows", f"{X}bob")]
XML = """<?xml version="1.0" encoding="{encoding}"?>
<!DOCTYPE rdf:RDF [ {entities} ]>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://example.org/">
  <rdf:Description rdf:about="&x;zoë"><knows rdf:resource="&x;bob"/>{more}</rdf:Description>
</rdf:RDF>"""
ENTITY = f'<!ENTITY x "{X}">'


def in_syntax(name):
    triples = pyoxigraph.parse(TURTLE, pyoxigraph.RdfFormat.TURTLE)
    return pyoxigraph.serialize(triples, format=getattr(pyoxigraph.RdfFormat, name))


@pytest.mark.parametrize("syntax", [None, "TURTLE", "N_TRIPLES", "RDF_XML", "JSON_LD"])
def test_every_syntax_gives_facts_labels_and_types(write, caplog, syntax):
    caplog.set_level(logging.INFO)
    graph = read_graph(write(in_syntax(syntax) if syntax else TURTLE))
    assert graph.named(graph.triples) == FACTS
    assert graph.labels == {
        f"{X}zoë": "Zoë Baker",
        f"{X}bob": "bob",
        f"{X}places#New%20York": "New York",
        f"{X}knows": "is friends with",
        f"{X}livesIn": "livesIn",
    }
    assert graph.types_by_name() == dict.fromkeys([f"{X}zoë", f"{X}bob"], f"{X}Person")
    assert "2 statements have a literal value" in caplog.text
    assert "rdf:type statements taken as types: 3" in caplog.text


def test_a_label_in_one_split_serves_all(write, tmp_path):
    write(f"<{X}zoë> <{X}likes> <{X}bob> .", "train.nt")
    write(TURTLE, "test.ttl")
    assert read_graph(tmp_path).labels[f"{X}zoë"] == "Zoë Baker"


def test_relative_iris_are_resolved_against_a_base_or_else_kept(write):
    assert read_triples(write(f"@base <{X}> . <a> <r> <#b> .")) == [(f"{X}a", f"{X}r", f"{X}#b")]
    assert read_triples(write("<a> <r> <#b> .")) == [("a", "r", "#b")]


def test_blank_nodes_have_the_same_names_on_every_read(write):
    lines = ["<a> <r> [ <s> <b> ], [ <s> <b> ] .", "<a> <r> [ <n> 1 ], _:named, ( <b> ) ."]
    first, again = (read_graph(write("\n".join(x), "x.ttl")) for x in (lines, lines[::-1]))
    assert first.named(first.triples) == again.named(again.triples)
    blank = {name for name in first.entity_names if name.startswith("_:")}
    assert len(blank) == 5
    assert "_:named" in first.labels.values()
    assert blank.isdisjoint(read_graph(write("<a> <r> [ <n> 2 ] .", "x.ttl")).entity_names)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_xml_in_any_encoding_and_with_its_own_entities(write, encoding):
    text = XML.format(encoding=encoding, entities=ENTITY, more="")
    assert read_triples(write(text.encode(encoding))) == FACTS[1:]


def test_an_external_entity_is_never_read(write):
    entities = f'{ENTITY} <!ENTITY e SYSTEM "{write("private", "other.txt").as_uri()}">'
    path = write(XML.format(encoding="utf-8", entities=entities, more="<note>&e;</note>"))
    with pytest.raises(InputError, match="no valid RDF/XML: undefined entity") as error:
        read_triples(path)
    assert "private" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TURTLE + ":a :b .\n", "line 7: no valid Turtle"),
        (in_syntax("RDF_XML").removesuffix(b"</rdf:RDF>"), "no valid RDF/XML"),
        (f'<{X}a> <{X}age> "7" .', "no statement joins two entities.*left out: 1"),
    ],
)
def test_a_fault_is_named(write, content, message):
    with pytest.raises(InputError, match=message):
        read_triples(write(content))


def test_the_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    with pytest.raises(InputError, match=r'pyoxigraph.*pip install "kgreason\[rdf\]"'):
        read_triples(write(TURTLE))


@pytest.mark.parametrize(
    "text",
    [
        "<x:a> <x:r> <x:b> .\n<x:b> <x:r> <x:c> <x:graph> .\n",
        '<x:a> <x:r> <x:b> .\n<x:b> <x:r> <x:c> .\n<x:b> <x:n> "7 <x:c>"@en _:graph .\n',
        "@prefix x: <x:> . x:a x:r x:b . x:graph { x:b x:r x:c }",
        "<x:graph> {\n<x:a> <x:r> <x:b> .\n<x:b> <x:r> <x:c> }",
        "<x:a>\t<x:r>\t<x:b> .\n<x:b>\t<x:r>\t<x:c> .\n",
        '[{"@id": "x:a", "x:r": {"@id": "x:b", "x:r": {"@id": "x:c"}}}]',
        '{"@context": {"r": {"@id": "x:r", "@type": "@id"}}, "@id": "x:graph",'
        ' "@graph": [{"@id": "x:a", "r": "x:b"}, {"@id": "x:b", "r": "x:c"}]}',
        "?s\t?p\t?o\n<x:a>\t<x:r>\t<x:b>\n<x:a>\t<x:age>\t7\n<x:b>\t<x:r>\t<x:c>\n",
        "?who\t?how\t?whom\n<x:a>\t<x:r>\t<x:b>\n<x:b>\t<x:r>\t<x:c>\n",
        "?o\t?g\t?s\t?p\n<x:b>\t\t<x:a>\t<x:r>\n<x:c>\t<x:g>\t<x:b>\t<x:r>\n",
    ],
)
def test_named_graphs_json_ld_and_sparql_results(write, text):
    assert sorted(read_triples(write(text))) == [("x:a", "x:r", "x:b"), ("x:b", "x:r", "x:c")]


def test_a_relative_prefix_needs_no_base(write):
    assert read_triples(write("@prefix : <#> .\n:a :r </b> .")) == [("#a", "#r", "/b")]


def test_blank_nodes_of_two_files_stay_apart_and_an_export_keeps_them(write, tmp_path):
    write("<x:a> <x:r> _:b0 .", "train.nt")
    write("<x:c> <x:r> _:b0 .", "test.nt")
    graph = read_graph(tmp_path)
    facts = graph.named(graph.triples) + graph.named(graph.test_triples)
    assert facts[0][2] != facts[1][2]
    assert read_triples(write(format_ntriples(facts), "export")) == facts


@pytest.mark.parametrize("place", ["itself", "list", "import", "scoped"])
def test_a_context_in_another_document_is_never_read(write, place):
    other = write('{"@context": {"@vocab": "x:"}}', "context.jsonld").as_uri()
    scoped = {"r": {"@id": "x:r", "@context": other}}
    context = {"itself": other, "list": [{}, other], "import": {"@import": other}, "scoped": scoped}
    text = json.dumps({"@context": context[place], "@id": "x:a", "r": {"@id": "x:b"}})
    with pytest.raises(InputError, match="is another document, and none is fetched"):
        read_triples(write(text))


def test_json_ld_keys_with_no_meaning_are_reported(write, caplog):
    text = '{"@id": "x:a", "x:r": {"@id": "x:b"}, "knows": {"@id": "x:c"}}'
    assert read_triples(write(text)) == [("x:a", "x:r", "x:b")]
    assert "does not define 'knows'" in caplog.text
    with pytest.raises(InputError, match="nested deeper"):
        read_triples(write('{"@id": "x:a", "x:r": ' * 200 + "1" + "}" * 200))
