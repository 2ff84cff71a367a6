import csv
import json
import re
from pathlib import Path

import pyoxigraph
import pytest

import kgreason
from kgreason.io import read_triples
from kgreason.io.escapes import from_iri

RDF, PROV = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "http://www.w3.org/ns/prov#"
KG = "urn:kgreason:term:"


def decide(path, *decisions):
    """Fills in the first rows, and saves the sheet as a German Excel does."""
    header, *rows = csv.reader(Path(path).read_text("utf-8-sig").splitlines())
    for row, decision in zip(rows, decisions, strict=False):
        row[header.index("decision")] = decision
    with open(path, "w", encoding="cp1252", errors="replace", newline="") as file:
        csv.writer(file, delimiter=";").writerows([header, *rows])
    return [tuple(row[:3]) for row in rows]


def lines(output):
    return [json.loads(line) for line in output.out.splitlines()]


def objects(graph, node, predicate):
    return [x.object for x in graph if (x.subject, x.predicate.value) == (node, predicate)]


def statement(graph, node):
    roles = "subject", "predicate", "object"
    return [from_iri(objects(graph, node, RDF + role)[0].value) for role in roles]


def test_the_quick_start_goes_from_a_file_to_checked_decisions(run, family, write_facts, workspace):
    facts = family.named(family.triples)
    Path("facts.csv").write_text(
        "\n".join(map(";".join, [("subject", "relation", "object"), *facts]))
    )
    run("fit facts.csv --out mine --config quick.toml")
    run("suggest mine --top 10 --out new.csv")
    good, bad, *_ = decide("new.csv", "Accept", "REJECT")
    run("audit mine --top 5 --out doubts.csv")
    wrong, right, *_ = decide("doubts.csv", "reject", "accept")
    assert (
        "accepted 1 new fact, confirmed 0 known ones, and rejected 1"
        in run("review mine new.csv --by Ann").out
    )
    assert "confirmed 1 known one, and rejected 1" in run("review mine doubts.csv").out
    gone = next(fact for fact in facts if fact not in (wrong, right))
    write_facts(workspace / "gone.tsv", [gone])
    assert "removed 1 fact\n" in run("remove mine gone.tsv").out

    run("fit mine --out mine")
    write_facts(workspace / "claims.tsv", claims := [good, bad, wrong, right, gone])
    checked = lines(run("check mine claims.tsv --json"))
    assert [tuple(line["fact"]) for line in checked] == claims
    assert [line["known"] for line in checked] == [True, False, False, True, False]
    assert [line["probability"] == 0 for line in checked] == [False, True, True, False, False]
    assert all({"proofs", "conflicts"} <= line.keys() for line in checked)
    suggested = {
        tuple(line["fact"]) for line in lines(run("suggest mine --top 500 --proofs 0 --json"))
    }
    assert suggested.isdisjoint([good, bad, wrong])
    origins = [(x["action"], x["source"]) for x in lines(run("origins mine claims.tsv --json"))]
    assert origins == [
        ("accepted", "new.csv"),
        ("rejected", "new.csv"),
        *[("read", "facts.csv"), ("removed", "doubts.csv"), ("rejected", "doubts.csv")],
        *[("read", "facts.csv"), ("confirmed", "doubts.csv")],
        *[("read", "facts.csv"), ("removed", "gone.tsv")],
    ]
    assert re.search(r"accepted +new.csv +Ann .*\n.*% likely, because ", run("origins mine").out)


def test_suggested_and_accepted_facts_are_rdf_with_their_proofs(run):
    (expected,) = lines(run("suggest model --top 1 --json"))
    run("suggest model --top 2 --out new.csv")
    run("suggest model --top 1 --out new.ttl")
    decide("new.csv", "accept", "reject")
    run("review model new.csv --by 'A \"B\"'")
    run("origins model --out done.ttl")
    for name, asserted in (("new.ttl", []), ("done.ttl", [expected["fact"]])):
        graph = list(pyoxigraph.parse(path=name))
        ((node, _, probability, _),) = (x for x in graph if x.predicate.value == KG + "probability")
        assert statement(graph, node) == expected["fact"]
        assert float(probability.value) == pytest.approx(expected["probability"])
        premises = objects(graph, *objects(graph, node, KG + "proof"), PROV + "wasDerivedFrom")
        children = expected["proofs"][0]["children"]
        assert sorted(statement(graph, x) for x in premises) == sorted(x["atom"] for x in children)
        plain = [x.triple for x in graph if isinstance(x.subject, pyoxigraph.NamedNode)]
        assert [[from_iri(term.value) for term in x] for x in plain] == asserted
    run("origins model --out done.nt")
    assert read_triples("done.nt") == [tuple(expected["fact"])]


def test_a_reason_is_readable_and_the_arithmetic_is_behind_a_flag(run, reasoner):
    (best,) = reasoner.suggest(top=1, progress=False)
    Path("labels.tsv").write_text(f"{best.fact[0]}\tHer Majesty\n")
    assert "labelled 1 name" in run("label model labels.tsv").out
    ask = "predict model --head {} --relation {} --tail {}".format(*best.fact)
    for command in ("suggest model --top 1", ask):
        printed = run(command).out
        assert re.search(r"because Her Majesty [─←]", printed)
        assert re.search(r"right in \d+ of \d+ cases .*\n.* score\n +without ", printed)
        assert not re.search("log|given", printed)
        assert "× log(1 + " in run(f"{command} --arithmetic").out


def test_a_rule_is_struck_from_the_command_line_and_let_back(run):
    rule = str(kgreason.load("model").rules("aunt")[0][0])
    assert "struck 1 rule;" in run(f"strike model '{rule.rstrip('.')}'").out
    assert rule not in run("rules model").out
    assert rule in run("rules model --struck").out
    run("rules model --struck --out struck.pl")
    assert "restored 1 rule; 0 struck in all" in run("strike model struck.pl --undo").out
    assert rule in run("rules model").out


def test_the_schema_goes_out_and_comes_back_corrected(run, family, write_facts, workspace):
    facts = family.named(family.triples)
    head, _, tail = next(fact for fact in facts if fact[1] == "aunt")
    other = next(t for _, r, t in facts if r == "aunt" and (head, r, t) not in facts and t != head)
    write_facts(workspace / "claim.tsv", [(head, "aunt", other)])
    assert lines(run("check model claim.tsv --json"))[0]["conflicts"] == []
    run("schema model --out schema.toml")
    text = Path("schema.toml").read_text()
    Path("schema.toml").write_text(
        text.replace('"aunt"]\none_tail = false', '"aunt"]\none_tail = true')
    )
    assert "may hold work of yours" in run("schema model --out schema.toml", status=2).err
    run("schema model schema.toml")
    assert [head, "aunt", tail] in lines(run("check model claim.tsv --json"))[0]["conflicts"]
    Path("schema.toml").write_text("[relations.ant]\ncomplete = true")
    assert "schema.toml: unknown relation 'ant'" in run("schema model schema.toml", status=2).err
