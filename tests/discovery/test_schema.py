import random
import tomllib

import pytest
import torch

from kgreason import InputError, KnowledgeGraph
from kgreason.data import FactIndex
from kgreason.discovery import Schema
from kgreason.discovery.constraints import Constraints, LearnedSchema
from kgreason.discovery.roles import Roles
from kgreason.discovery.search import audit, suggest


def learned(facts, corrections=None, **parts):
    graph = KnowledgeGraph.from_triples(facts, **parts)
    roles = Roles(FactIndex.from_graph(graph))
    return LearnedSchema(graph, roles, [], corrections or Schema()).by_name()


def best(judge, relation):
    number = judge.graph.relation_ids()[relation]
    found = suggest(judge, relation=number, top=1, budget=999, progress=False)
    return judge.graph.named(found.triples)


BOOKS = [(f"p{i}", "born in", f"city{i % 3}") for i in range(12)]
BOOKS += [(f"p{i}", "wrote", f"book{i}{j}") for i in range(5) for j in range(2)]
BOOKS += [(f"firm{i}", "printed", f"book{i}{j}") for i in range(4) for j in range(2)]
BOOKS += [("p0", "printed", "book40")]


def test_relations_with_one_value_are_found(judge):
    relations = judge.schema.relations
    assert {name for name, own in relations.items() if own.one_tail} == {"husband", "wife"}
    assert {n for n, own in relations.items() if own.one_head} == {
        "father",
        "mother",
        "husband",
        "wife",
    }
    assert not learned(BOOKS[:3]).relations["born in"].one_tail


def test_a_relation_is_complete_only_if_a_gap_would_show(judge, truth, fitted, judge_of):
    assert not any(own.complete for own in judge.schema.relations.values())
    relations = judge_of(fitted(truth)).schema.relations
    complete = {name for name, own in relations.items() if own.complete}
    assert len(complete) >= 3
    assert not complete & {"friend", "neighbour"}


def test_an_entity_has_the_types_of_all_its_roles():
    schema = learned(BOOKS)
    assert schema.relations["wrote"].heads == schema.types["p1"] == ["head of born in"]
    assert schema.relations["printed"].tails == schema.relations["wrote"].tails
    assert schema.types["p0"] == ["head of born in", "head of printed"]


def test_given_types_are_used():
    schema = learned(BOOKS, types={"p0": "person", "firm0": "firm"})
    assert schema.relations["printed"].heads == ["firm", "person"]
    assert schema.types == {"p0": ["person"], "firm0": ["firm"]}


def test_a_correction_follows_a_learned_type_that_changes_its_name():
    schema = learned(BOOKS, Schema(types={"firm0": ["head of wrote", "charity"]}))
    assert schema.types["firm0"] == ["head of born in", "charity"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("only_stated", [False, True])
def test_misfits_match_the_schema_by_name(seed, only_stated):
    graph, rng = KnowledgeGraph.from_triples(BOOKS), random.Random(seed)
    kinds = ["head of wrote", "tail of wrote", "head of printed", "robot", "ghost"]
    retyped = [*rng.sample(graph.entity_names, 6), "a stranger"]
    stated = Schema.checked(
        {
            "types": {name: rng.sample(kinds[:4], rng.randrange(3)) for name in retyped},
            "relations": {"wrote": {"heads": rng.sample(kinds, seed % 3)}},
        }
    )
    whole = LearnedSchema(graph, Roles(FactIndex.from_graph(graph)), [], stated)
    schema, expected = whole.by_name(), []
    in_use = {kind for name in graph.entity_names for kind in schema.types[name]}
    roles = [(name, end) for end in ("heads", "tails") for name in graph.relation_names]
    for entity in graph.entity_names:
        for relation, end in roles:
            own, takes = set(schema.types[entity]), set(getattr(schema.relations[relation], end))
            binds = not only_stated or entity in retyped or (relation, end) == ("wrote", "heads")
            expected.append(bool(binds and own and takes & in_use and not own & takes))
    pairs = torch.cartesian_prod(torch.arange(graph.num_entities), torch.arange(len(roles)))
    assert (
        Constraints(whole, stated if only_stated else None).misfits(*pairs.T).tolist() == expected
    )
    assert any(expected)


def test_a_second_value_conflicts_with_the_known_one(judge, facts, ids_of):
    first, second = [fact for fact in facts if fact[1] == "mother"][:2]
    aunts = [fact for fact in facts if fact[1] == "aunt"]
    claims = (second[0], "mother", first[2]), first, (aunts[0][0], "aunt", aunts[1][2])
    found = judge.objections(ids_of(judge, *claims))
    conflicts = [[f for one in own if one.kind == "conflict" for f in one.facts] for own in found]
    assert conflicts == [[first], [], []]
    assert judge(ids_of(judge, claims[0])).probability < 0.05


def test_roles_that_never_go_together_are_evidence_against(judge, facts, ids_of):
    man, _, nephew = next(fact for fact in facts if fact[1] == "uncle")
    (found,) = judge.objections(ids_of(judge, (man, "aunt", nephew)))
    ((fact,),) = [one.facts for one in found if one.kind == "type"]
    assert fact in facts
    assert man in fact


def test_role_counts_match_sets(judge):
    roles, players = judge.assessor.roles, {}
    for entity, role in zip(roles.entity.tolist(), roles.role.tolist(), strict=True):
        players.setdefault(role, set()).add(entity)
    pairs = torch.cartesian_prod(*[torch.arange(roles.size)] * 2)
    counts = [len(players[a] & players[b]) for a, b in pairs.tolist()]
    assert roles.together(*pairs.T).tolist() == counts


def test_corrections_bind_the_probabilities(judge, trained, judge_of, facts, ids_of):
    def corrected(text):
        return judge_of(trained, judge.corrected(text))

    (claim,) = best(judge, "aunt")
    assert best(corrected("relations.aunt.complete = true"), "aunt") == []
    typed = corrected(f'types."{claim[0]}" = ["robot"]')
    assert typed(ids_of(judge, claim)).probability == 0
    assert [one.kind for one in typed.objections(ids_of(judge, claim))[0]] == ["type"]
    both = corrected(f'types."{claim[0]}" = ["robot", "{judge.schema.types[claim[0]][0]}"]')
    assert best(both, "aunt") == [claim]

    single = corrected("relations.friend.one_tail = true")
    ((head, relation, _),) = single.graph.named(
        audit(single, relation=None, top=1, progress=False).triples
    )
    assert relation == "friend"
    assert sum(fact[:2] == (head, relation) for fact in facts) > 1

    first, second = [fact for fact in facts if fact[1] == "mother"][:2]
    several = corrected("relations.mother.one_head = false")
    assert several.objections(ids_of(judge, (second[0], "mother", first[2]))) == [[]]


def test_a_type_that_nobody_has_any_more_bars_nothing(judge, trained, judge_of):
    stale = Schema.checked({"relations": {"aunt": {"heads": ["gone"]}, "gone": {"complete": True}}})
    assert best(judge_of(trained, stale), "aunt") == best(judge, "aunt")


def test_only_changes_are_kept_and_earlier_ones_stay(judge, trained, judge_of):
    assert judge.corrected(judge.schema.to_toml()) == Schema()
    once = judge_of(trained, judge.corrected("relations.aunt.complete = true"))
    twice = once.corrected(once.schema.to_toml().replace("one_tail = false", "one_tail = true", 1))
    assert twice.model_dump(exclude_none=True)["relations"] == {
        "aunt": {"complete": True, "one_tail": True}
    }


def test_any_name_survives_the_file():
    name = 'a "b"\\\n\x7f\x1b[0m é😀.#'
    written = tomllib.loads(learned([(name, name, "x")]).to_toml())
    assert list(written["relations"]) == [name]
    assert written["types"][name] == [f"head of {name}"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("relations.aunty.complete = true", "unknown relation 'aunty'; nearest: 'aunt'"),
        ("relations.aunt.complet = true", "complet"),
        ("relations.aunt.complete = 'no'", "relations.aunt.complete"),
        ("relations.aunt.heads = ['robot']", "unknown type 'robot'"),
        ("types.nobody = ['robot']", "unknown entity 'nobody'"),
        ("[relations", "not valid TOML"),
    ],
)
def test_a_wrong_correction_is_named(judge, text, message):
    with pytest.raises(InputError, match=message):
        judge.corrected(text)
