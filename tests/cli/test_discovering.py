import csv
import json
from pathlib import Path

import pytest

import kgreason
from kgreason.io import read_rules, read_triples


def test_suggestions_are_the_same_in_every_format(run, reasoner):
    facts = [one.fact for one in reasoner.suggest(top=5)]
    for name in ("new.csv", "new.nt"):
        run(f"suggest model --top 5 --out {name}")
        assert sorted(read_triples(name)) == sorted(facts)
    lines = run("suggest model --top 5 --json").out.splitlines()
    assert [tuple(json.loads(line)["fact"]) for line in lines] == facts
    rows = run("suggest model --top 5 --proofs 0").out.splitlines()[1:]
    assert [tuple(row.split()[2:]) for row in rows] == facts


def test_an_existing_file_is_replaced_only_on_request(run):
    Path("new.csv").write_text("my notes")
    assert "--force" in run("suggest model --out new.csv", status=2).err
    assert Path("new.csv").read_text() == "my notes"
    run("suggest model --out new.csv --force")
    assert len(read_triples("new.csv")) == 20


@pytest.mark.parametrize("command", ["suggest", "audit"])
def test_names_stay_text_in_a_terminal_and_a_spreadsheet(command, run, family, quick):
    names = [f"=1+{name}\x1b[31m[bold]" for name in family.entity_names]
    labels = {name: f"@{name}\n" for name in names[::2]}
    kgreason.fit(family.replace(entity_names=names, labels=labels), config=quick, out="odd")
    printed = run(f"{command} odd").out
    assert "[bold]" in printed
    assert "\x1b" not in printed
    sheet = run(f"{command} odd --format csv").out
    assert "\x1b" not in sheet
    cells = [cell for row in csv.reader(sheet.splitlines(keepends=True)) for cell in row]
    assert any("=1+" in cell for cell in cells)
    assert not any(cell.startswith(("=", "@", "+", "-")) for cell in cells)


def test_added_facts_are_saved(run, family, write_facts, workspace):
    mother = next(f for f in family.named(family.triples) if f[1] == "mother")[0]
    write_facts(workspace / "new.tsv", [("baby", "son", mother), (mother, "mother", "baby")])
    assert "added 2 facts and 1 entity" in run("add model new.tsv").out
    first = json.loads(run("predict model --head baby --relation brother --json").out)["answers"][0]
    assert any("baby" in step["atom"] for step in first["proofs"][0]["children"])


def test_rules_can_be_exported_edited_and_fitted(run, reasoner):
    run("rules model --out rules.pl")
    assert set(map(str, read_rules("rules.pl"))) == {str(rule) for rule, _ in reasoner.rules()}
    kept = [x for x in Path("rules.pl").read_text().splitlines() if ":: aunt(" not in x]
    edited = "\n".join([*kept, "aunt(X,Y) :- friend(X,Y)."])
    Path("rules.pl").write_text(edited)
    run("fit data --rules rules.pl --teacher model --config quick.toml --out mine")
    assert [str(r) for r, _ in kgreason.load("mine").rules("aunt")] == ["aunt(X,Y) :- friend(X,Y)."]
    assert "may hold work of yours" in run("rules model --out rules.pl", status=2).err
    assert Path("rules.pl").read_text() == edited


def test_a_few_exported_rules_are_not_chained_and_show_their_labels(run, family, quick):
    kgreason.fit(family.replace(labels={"aunt": "Tante"}), config=quick, out="model")
    run("rules model --relation Tante --top 5 --out rules.pl")
    assert Path("rules.pl").read_text().count("\n% 'Tante'(X,Y) :- ") == 5
    run("fit data --model g-rcbm --rules rules.pl --teacher model --config quick.toml --out few")
    assert kgreason.load("few").model.options.hops == 1


def test_rules_mined_from_a_whole_file_carry_no_held_out_fact_into_their_weights(run):
    run("fit data/train.txt --model g-rcbm --config quick.toml --out plain")
    run("mine data/train.txt --config quick.toml --out all.pl")
    run("fit data/train.txt --model g-rcbm --rules all.pl --config quick.toml --out given")
    fair, given = (
        {str(r): r.weight for r, _ in kgreason.load(x).rules()} for x in ("plain", "given")
    )
    leaky = {str(rule): rule.weight for rule in read_rules("all.pl")}
    shared = fair.keys() & given.keys()
    assert given.keys() == leaky.keys()
    assert all(given[rule] == fair[rule] for rule in shared)
    assert any(leaky[rule] != fair[rule] for rule in shared)


@pytest.mark.parametrize("name", ["Tabelle.csv", "kin.ttl"])
def test_a_users_file_goes_from_fit_to_suggest_and_report(name, run, family):
    facts = [(f"{h}é", r, f"{t}é") for h, r, t in family.named(family.triples)]
    if name.endswith(".csv"):
        rows = ["Stammbaum für 2024;;", "Subject;Relation;Object", *map(";".join, facts)]
        Path(name).write_bytes("\r\n".join(rows).encode("cp1252"))
    else:
        rows = ["@prefix : <http://example.org/> .", *(":{} :{} :{} .".format(*f) for f in facts)]
        Path(name).write_text("\n".join(rows), encoding="utf-8")
    assert f"{len(facts)} facts" in run(f"fit {name} --out out --config quick.toml").err
    _, first, *_ = run("suggest out").out.splitlines()
    head, relation, tail = first.split()[2:]
    assert {head[-1], tail[-1]} == {"é"}
    assert (head, relation, tail) not in facts
    run("report out --out page.html")
    assert head in Path("page.html").read_text("utf-8")


def test_a_chain_added_to_exported_rules_keeps_the_model(run):
    run("rules model --out rules.pl")
    with open("rules.pl", "a") as file:
        file.write("aunt(X,Y) :- wife(X,A), uncle(A,B), sister(Y,B).\n")
    run("fit data --rules rules.pl --teacher none --config quick.toml --out edited")
    listed = {str(rule) for rule, _ in kgreason.load("edited").rules()}
    assert listed == {str(rule) for rule in read_rules("rules.pl")}
