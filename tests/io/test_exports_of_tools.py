"""The tables that graph databases and rule miners write."""

import pytest

from kgreason.errors import InputError
from kgreason.io import ReadOptions, read_graph, read_triples

FACTS = [("a", "R", "b"), ("b", "S", "c")]


@pytest.mark.parametrize(
    "text",
    [
        ":START_ID,:END_ID,:TYPE\na,b,R\nb,c,S\n",
        ":Start Id,:End Id,:Type\na,b,R\nb,c,S\n",
        "who:START_ID,source,since:int,:TYPE,:END_ID\na,web,1,R,b\nb,,2,S,c\n",
        "id\tsubject\trelation\tobject\tpredicate\n1\ta\tRO:1\tb\tR\n2\tb\t\tc\tS\n",
        "source,subject_id,predicate_id,object_id\nweb,a,R,b\nweb,b,S,c\n",
        "source\tmetaedge\ttarget\na\tR\tb\nb\tS\tc\n",
        '#  note: "x, y\n' * 60
        + "subject_label\tsubject_id\tpredicate_id\tobject_id\tobject_label\n"
        + "A\ta\tR\tb\tB\nB\tb\tS\tc\tC\n",
        "a\tR\tb .\nb\tS\tc .\n",
        "a\tR\tb.\nb\tS\tc.\n",
        "a R b .\r\nb S c .\r\n",
        "<a>\t<R>\t<b>.\n<b>\t<S>\t<c>\t.\n",
    ],
)
def test_each_gives_the_same_facts(write, text):
    assert read_triples(write(text)) == FACTS


def test_amie_has_any_names_and_a_name_keeps_its_own_dot(write):
    text = '<Jo_"J"_Lee>\t<at>\t<Acme_Inc.>.\n<Bo>\trdf:type\t<person>.\n'
    facts = [('Jo_"J"_Lee', "at", "Acme_Inc."), ("Bo", "rdf:type", "person")]
    assert read_triples(write(text)) == facts
    assert read_triples(write("jo\tat\tAcme Inc.\n")) == [("jo", "at", "Acme Inc.")]


def test_the_nodes_of_an_apoc_export_give_labels_and_types(write):
    text = '"_id","_labels","name","_start","_end","_type"\n"0",":Cook:Person","Ann",,,\n'
    graph = read_graph(write(text + '"1",":Person","",,,\n,,,"0","1","KNOWS"\n'))
    assert graph.named(graph.triples) == [("0", "KNOWS", "1")]
    assert (graph.labels, graph.type_names) == ({"0": "Ann"}, ["Person"])
    with pytest.raises(InputError, match="line 3: the tail is empty"):
        read_graph(write(text + ',,,"0",,"KNOWS"\n'))


def test_neo4j_id_spaces_stay_apart(write):
    nodes = ReadOptions(labels=write("id:ID(Film),name\n1,Rain\n", "films.csv"))
    graph = read_graph(write(":START_ID(Actor),:END_ID(Film),:TYPE\n1,1,IN\n"), nodes)
    assert graph.named(graph.triples) == [("Actor:1", "IN", "Film:1")]
    assert graph.labels == {"Film:1": "Rain"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format-version: 1.4\n\n[Term]\nid: X:1\n", "OBO ontology.*robot convert"),
        ("id\tname\tkind\n1\tAnn\tperson\n", "table of nodes.*--labels"),
        ("Start Id,End Id,Type\na,b,R\n", "not in the usual order"),
        ('// mine\n{"@id": "x:a"}', "no valid JSON-LD"),
    ],
)
def test_what_is_not_read_is_named_with_a_way_out(write, text, message):
    with pytest.raises(InputError, match=message):
        read_graph(write(text))


def test_one_very_wide_row_is_refused(write):
    with pytest.raises(InputError, match="line 2001: 9,001 cells are too many"):
        read_graph(write("a,r,b\n" * 2000 + "," * 9000))
