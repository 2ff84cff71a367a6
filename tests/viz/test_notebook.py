import pickle
from xml.etree.ElementTree import fromstring

from IPython.core.formatters import DisplayFormatter

from kgreason.display import percent
from kgreason.logic import Atom, Proof
from kgreason.viz import markup
from tests.oracles import rules_of

CHAIN, STAR = rules_of("r(X,Y) :- s(A,Y), r(A,X).\nr(X,Y) :- r(X,A), s(X,Y).")


def displayed(value):
    """What IPython sends to a notebook, less the styles, as a tree."""
    html = DisplayFormatter().format(value)[0]["text/html"]
    return fromstring(html.split("</style>")[1].replace("<br>", "<br/>"))


def texts(tree, kind):
    found = (part for part in tree.iter() if kind in part.get("class", "").split())
    return [" ".join("".join(part.itertext()).split()) for part in found]


def leaf(fact, kind="fact"):
    return Proof(Atom(*fact.split()), kind, 0.5)


def test_a_chain_is_drawn_as_a_walk_with_each_arrow_as_stored():
    inner = Proof(Atom("c", "r", "a"), "path", 0.5, children=(leaf("a s d"), leaf("c s d")))
    tree = displayed(Proof(Atom("a", "r", "b"), "rule", 0.5, CHAIN, (leaf("c s b"), inner)))
    assert texts(tree, "kg-walk") == ["a r ← c s → b", "c s → d s ← a"]
    assert (texts(tree, "kg-proved"), texts(tree, "kg-why")) == (["r ←"], ["Why c r a:"])
    assert texts(tree, "kg-caption")[0] == "Rule: X r Y if A s Y and A r X · strength 0.500"


def test_any_other_body_is_listed_and_an_assumed_atom_is_marked():
    body = leaf("a r c", "assumed"), leaf("a s b")
    tree = displayed(Proof(Atom("a", "r", "b"), "rule", 0.5, STAR, body))
    assert len(texts(tree, "kg-walk")) == 3
    assert texts(tree, "kg-fact") == ["s →"]
    assert texts(tree, "kg-assumed") == ["r →ASSUMED, not a known fact (0.50)"]


def test_names_are_text(odd_names):
    for name, shown in (odd_names | {"\ud800": r"\ud800"}).items():
        fact = Proof(Atom(name, name, name), "fact", 1.0)
        tree = displayed(Proof(fact.atom, "rule", 1.0, CHAIN, (fact,), formula=name))
        assert texts(tree, "kg-node") == texts(tree, "kg-label") == [shown] * 2
        assert {part.tag for part in tree.iter()} == {"div", "span", "bdi", "var", "br", "code"}


def test_answers_show_their_labels_and_which_have_no_proof(odd_reasoner, family):
    head, relation, _ = family.named(family.test_triples)[0]
    answers = odd_reasoner.ask(head, relation, top=30, fallback=True)
    assert texts(displayed(answers), "kg-title") == [markup.displayed(a.label) for a in answers]
    assert 0 < len(texts(displayed(answers), "kg-warning")) == sum(a.fallback for a in answers)
    assert texts(displayed(answers[:1]), "kg-walk") == texts(displayed(answers[0]), "kg-walk") != []
    assert pickle.loads(pickle.dumps(answers)) == list(answers)
    assert displayed(answers[:0])[0].text == "Nothing was found."
    known = odd_reasoner.ask(*family.named(family.triples)[0])
    assert len(texts(displayed(known), "kg-fact")) == 1
    assert [texts(displayed(known), kind) for kind in ("kg-note", "kg-chance")] == [
        ["a known fact"],
        [f"{percent(known[0].probability)} likely"],
    ]


def test_findings_are_drawn_and_a_long_list_is_cut(reasoner):
    suggested = reasoner.suggest(top=53, progress=False)
    assert texts(displayed(suggested), "kg-title") == [" ".join(s.fact) for s in suggested[:50]]
    assert displayed(suggested)[0].tail == "… and 3 more."
    suspects = reasoner.audit(top=10, progress=False)
    facts = [" ".join(f.fact) for s in suspects for f in (s, s.rival) if f]
    assert texts(displayed(suspects), "kg-title") == facts
    assert percent(suspects[0].probability) in texts(displayed(suspects[0]), "kg-chance")[0]


def test_only_a_fact_reads_as_certain():
    shown = map(percent, [None, 0.0, 0.004, 0.5, 0.994, 0.995, 1.0])
    assert list(shown) == ["", "<1%", "<1%", "50%", "99%", ">99%", "100%"]
