import math

import pytest
import torch
from torch.testing import assert_close

from kgreason import nn
from kgreason.data import FactIndex, KnowledgeGraph, Queries
from kgreason.errors import InputError
from kgreason.logic import check_proof
from kgreason.models import Teacher
from kgreason.models.students import Student
from kgreason.models.students.scores import TIE_BREAK
from kgreason.testing import LayerContract, dense
from tests import oracles
from tests.oracles import all_queries, asked_atom, facts_of, random_graph, random_program, rules_of

TNORMS = {
    "godel": min,
    "product": math.prod,
    "lukasiewicz": lambda truths: max(0, sum(truths) - len(truths) + 1),
}


class TestGated(LayerContract):
    layer, options = nn.GatedConv, {"hops": 1}


class TestGatedWithAssumptions(LayerContract):
    layer, options = nn.GatedConv, {"assume": 2, "tnorm": "product"}


class TestContextual(LayerContract):
    layer = nn.ContextualConv


class TestContextualEndToEnd(LayerContract):
    layer, options = nn.ContextualConv, {"update_embeddings": True, "end_to_end": True}


class TestDCR(LayerContract):
    layer, options = nn.DCRConv, {"tnorm": "lukasiewicz"}


class TestRelationalWithSum(LayerContract):
    layer, options = nn.RelationalConv, {"aggregation": "sum"}


class Believer(Teacher):
    """Gives the listed atoms their probabilities, and all others nearly 0."""

    def __init__(self, graph, beliefs):
        super().__init__(graph)
        size = graph.num_entities
        self.table = torch.full((size, 2 * graph.num_relations, size), -20.0)
        for text, probability in beliefs.items():
            h, r, t = graph.encode(facts_of(text))[1][0]
            log_odds = torch.tensor(probability).logit()
            self.table[h, r, t] = self.table[t, r + graph.num_relations, h] = log_odds

    def score_all(self, head, rel):
        return self.table[head, rel]

    def embed_and_score(self, head, rel, tail):
        score = self.table[head, rel, tail]
        return score[:, None], score

    def loss(self, batch):
        raise NotImplementedError


def replay(proof, tnorm):
    if proof.kind != "rule":
        return proof.score
    return proof.rule.weight * tnorm([replay(child, tnorm) for child in proof.children])


def query(graph, text):
    return graph.encode(facts_of(text))[1].unbind(1)


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize("seed", range(9))
def test_scores_equal_fuzzy_forward_chaining_and_proofs_replay_them(seed, tnorm):
    graph, hops = random_graph(seed), 1 + seed % 3
    rules, facts = random_program(seed, graph), set(graph.named(graph.triples))
    truth = oracles.forward_chain(rules, graph.entity_names, facts, hops, TNORMS[tnorm])
    student = Student(graph, rules, None, hops=hops, tnorm=tnorm)
    head, rel = all_queries(graph)
    scores = dense(student.predict(head, rel)).detach()
    row, tail = scores.isfinite().nonzero().unbind(1)
    found = student.explain(head[row], rel[row], tail)
    atoms = [
        asked_atom(graph, *ids) for ids in torch.stack([head[row], rel[row], tail], 1).tolist()
    ]
    assert sorted(atoms) == sorted(2 * list(truth))
    for atom, score, (proof,) in zip(atoms, scores[row, tail].tolist(), found, strict=True):
        check_proof(proof, facts)
        assert (proof.atom, proof.depth <= hops) == (atom, True)
        assert proof.score == pytest.approx(truth[atom], abs=1e-5)
        assert replay(proof, TNORMS[tnorm]) == pytest.approx(proof.score, abs=1e-5)
        assert score == pytest.approx(proof.score, abs=TIE_BREAK + 1e-5)


@pytest.mark.parametrize("hops", [2, 3, 4])
@pytest.mark.parametrize("layer", [nn.GatedConv, nn.RelationalConv])
def test_no_proof_leads_back_to_its_own_atom(layer, hops):
    graph = KnowledgeGraph.from_triples(facts_of("a r b, x q y"))
    rules = rules_of("0.5 :: q(X,Y) :- r(X,Y). 0.9 :: q(X,Y) :- q(Y,X). 0.9 :: q(X,Y) :- q(X,Y).")
    student = Student(graph, rules, Believer(graph, {}), layer, hops=hops)
    ((proof,),) = student.explain(*query(graph, "a q b"), top=3)
    assert proof.rule == rules[0]


def test_an_unknown_argument_of_message_is_named():
    class Misspelt(nn.RuleConv):
        def message(self, y_bodies):
            return y_bodies.prod(dim=-1)

    with pytest.raises(InputError, match="'y_bodies'; nearest: 'y_body'"):
        Misspelt([])


def test_next_best_proofs_break_ties():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, a r c, a s c, x q y"))
    rules = rules_of("0.9 :: q(X,Y) :- r(X,Y). 0.01 :: q(X,Y) :- s(X,Y).")
    student = Student(graph, rules, None)
    head, rel, tail = query(graph, "a q c")
    _, b, c, *_ = dense(student.predict(head, rel))[0]
    assert c > b > 0.89
    assert [proof.rule for proof in student.explain(head, rel, tail, top=5)[0]] == rules


def test_the_loss_is_half_the_squared_error_over_the_fact_and_its_proved_corruptions():
    graph = KnowledgeGraph.from_triples(facts_of("a q b, a r b, a r c"))
    teacher = Believer(graph, {"a q b": 0.9, "a q c": 0.2})
    student = Student(graph, rules_of("0.6 :: q(X,Y) :- r(X,Y)."), teacher)
    batch = Queries(*query(graph, "a q b"), hide=torch.tensor([0]))
    assert_close(student.loss(batch), torch.tensor((0.3**2 + 0.4**2) / 2))


def test_atoms_are_assumed_only_on_request_and_are_marked():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, c r d, x q y"))
    teacher = Believer(graph, {"b r c": 0.7, "a q d": 0.9})
    rules = rules_of("0.5 :: q(X,Y) :- r(X,A), r(A,Y). q(X,Y) :- q(Y,X).")
    asked = query(graph, "a q c, a q d")
    assert Student(graph, rules, teacher, hops=2).explain(*asked) == [[], []]
    (proof,), circular = Student(graph, rules, teacher, hops=2, assume=2).explain(*asked)
    assert [child.kind for child in proof.children] == ["fact", "assumed"]
    assert proof.score == pytest.approx(0.5 * 0.7)
    assert circular == []


def test_a_hidden_fact_can_be_assumed_as_a_deleted_one_can():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, b r c, x q y"))
    rules, teacher = rules_of("q(X,Y) :- r(X,A), r(A,Y)."), Believer(graph, {"b r c": 0.7})
    asked = (column.repeat(2) for column in query(graph, "a q c"))
    found = Student(graph, rules, teacher, assume=1).explain(*asked, hide=torch.tensor([-1, 1]))
    assert [proof.children[1].kind for (proof,) in found] == ["fact", "assumed"]


def test_a_dcr_proof_shows_the_learned_formula():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, b s c, a t c, x q y"))
    rules = rules_of("0.9 :: q(X,Y) :- r(X,A), s(A,Y), t(X,Y).")
    student = Student(graph, rules, Believer(graph, {}), nn.DCRConv).requires_grad_(False)
    student.layer.sign.bias[1] = -1
    student.layer.relevance.bias[2] = -9
    ((proof,),) = student.explain(*query(graph, "a q c"))
    assert proof.formula == (
        "q(X,Y) :- r(X,A) [sign 0.90, relevance 0.98], not s(A,Y) [sign 0.27, relevance 0.98]."
    )
    assert proof.score == pytest.approx(1 - 0.982 * (1 - 0.269), abs=1e-3)
    assert f"learned: {proof.formula}" in str(proof)


def test_a_dcr_proof_is_not_rounded_away():
    graph = KnowledgeGraph.from_triples(facts_of("a r b, x q y"))
    student = Student(graph, rules_of("q(X,Y) :- r(X,Y)."), Believer(graph, {}), nn.DCRConv)
    student.requires_grad_(False).layer.sign.bias[0] = -30
    student.layer.relevance.bias[0] = 30
    ((proof,),) = student.explain(*query(graph, "a q b"))
    assert proof.score * torch.e**30 == pytest.approx(2, rel=1e-3)


def test_sampled_proofs_are_reported_once(caplog):
    graph = KnowledgeGraph.from_triples([("x", "q", "y")] + [("a", "r", str(i)) for i in range(9)])
    student = Student(graph, rules_of("q(X,Y) :- r(X,Y)."), None, budget=4)
    for _ in range(2):
        assert len(student.predict(*query(graph, "a q 0")[:2]).values()) == 4
    assert caplog.text.count("their proofs are sampled") == 1


def test_a_layer_that_reads_embeddings_needs_a_teacher():
    with pytest.raises(InputError, match="needs its teacher"):
        Student(random_graph(0), rules_of("r0(X,Y) :- r1(X,Y)."), None, nn.ContextualConv)


class Peeker(Teacher):
    """Scores an answer by how many facts it is in, so a fact that is not hidden shows."""

    def score_all(self, head, rel, hide=None):
        size, index = self.graph.num_entities, FactIndex.from_graph(self.graph)
        hide = None if hide is None else hide.repeat_interleave(size, dim=0)
        degree = index.span(torch.arange(size).repeat(len(head)), hide=hide).size
        return degree.view(-1, size) / 10 + torch.arange(size) / 1000

    def embed_and_score(self, head, rel, tail, hide=None):
        score = self.score_all(head, rel, hide)[torch.arange(len(tail)), tail]
        return score[:, None], score


@pytest.mark.parametrize("options", [{}, {"hops": 2}, {"assume": 2}], ids=str)
def test_a_teacher_that_reads_facts_does_not_see_the_hidden_ones(options):
    def student(graph):
        torch.manual_seed(0)
        return Student(graph, rules, Peeker(graph), nn.ContextualConv, **options)

    graph = random_graph(1)  # With no loops: a teacher remembers which relations have one.
    graph = graph.replace(graph.triples[graph.edge_index[0] != graph.edge_index[1]])
    rules = rules_of("r0(X,Y) :- r1(X,A), r2(A,Y). r1(X,Y) :- r2(Y,X). r2(X,Y) :- r0(X,Y).")
    batch, losses = student(graph).training_queries(), []
    for head, rel, tail, fact in torch.stack(batch, dim=1)[:, :, None]:
        rest = student(graph.replace(graph.triples[torch.arange(graph.num_edges) != fact]))
        rest.layer.gate.shared.data.fill_(-1)
        losses.append(rest.loss(Queries(head, rel, tail, torch.tensor([-1]))))
    whole = student(graph)
    whole.layer.gate.shared.data.fill_(-1)
    assert whole.loss(batch) > 0
    assert_close(whole.loss(batch), torch.stack(losses).mean())
