"""Layers written as a user of PyG would write them."""

import copy
import math

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.loader import DataLoader
from torch_geometric.utils import scatter, softmax

import kgreason
from kgreason import nn
from kgreason.data import KnowledgeGraph, Queries
from kgreason.logic import check_proof
from kgreason.models.kge import ComplEx
from kgreason.models.students import Student
from kgreason.testing import LayerContract, dense
from tests.oracles import all_queries, facts_of, random_graph, random_program, rules_of

# Two groundings of the first rule, and one of the second.
GRAPH = KnowledgeGraph.from_triples(facts_of("a r m, m s b, a r n, n s b, a t b, x q y"))
RULES = rules_of("0.8 :: q(X,Y) :- r(X,A), s(A,Y). 0.2 :: q(X,Y) :- t(X,Y).")
ASKED = GRAPH.encode(facts_of("a q b"))[1].unbind(1)
BUILT_IN = [nn.GatedConv, nn.ContextualConv, nn.DCRConv, nn.RelationalConv]


class Mean(nn.GatedConv):
    def aggregate(self, inputs, index, ptr=None, dim_size=None):
        return scatter(inputs, index, dim_size=dim_size, reduce="mean")


class Weakest(nn.GatedConv):
    def __init__(self, rules, channels, **options):
        super().__init__(rules, channels, aggr="min", **options)


class NoisyOr(nn.GatedConv):
    def aggregate(self, inputs, index, dim_size, fires):
        _, winner, value = super().aggregate(inputs, index, dim_size, fires)
        return 1 - scatter(1 - inputs, index, dim_size=dim_size, reduce="mul"), winner, value


class Squared(nn.GatedConv):
    def update(self, inputs):
        return inputs.clamp(min=0).square()


class Halved(nn.GatedConv):
    def forward(self, network, y=None, h=None):
        hop = super().forward(network, y, h)
        return hop._replace(y=torch.where(hop.winner >= 0, hop.y / 2, hop.y))


class Attention(nn.GatedConv):
    def message(self, y_body, rule_type, index, ptr, size_i):
        return softmax(self.gate_logit[rule_type], index, ptr, size_i) * self.tnorm(y_body)


class Featured(nn.GatedConv):
    def forward(self, network, y=None, h=None):
        return super().forward(network, y, h, x=torch.full_like(network.truth, 0.25))

    def message(self, y_body, rule_type, x_i):
        return super().message(y_body, rule_type) * x_i


class TestMean(LayerContract):
    layer = Mean


class TestAttention(LayerContract):
    layer = Attention


@pytest.mark.parametrize(
    ("layer", "truth", "winner"),
    [
        (Mean, 0.6, 0),
        (Weakest, 0.2, 1),
        (NoisyOr, 1 - 0.2 * 0.2 * 0.8, 0),
        (Squared, 0.64, 0),
        (Halved, 0.4, 0),
        (Attention, 4 / 8.25, 0),
        (Featured, 0.2, 0),
    ],
)
def test_what_a_layer_overrides_holds_on_every_route(layer, truth, winner):
    student = Student(GRAPH, RULES, ComplEx(GRAPH), layer)
    network = student.ground(*ASKED[:2])
    assert student(network).item() == pytest.approx(truth)
    error = (truth - student.targets(network).item()) ** 2 / 2
    assert student.loss(Queries(*ASKED, torch.tensor([-1]))).item() == pytest.approx(error, 1e-4)
    assert student.predict(*ASKED[:2]).values().item() == pytest.approx(truth, rel=1e-3)
    (proofs,) = student.explain(*ASKED, top=5)
    assert (len(proofs), proofs[0].rule) == (3, RULES[winner])
    assert proofs[0].score == pytest.approx(truth)
    explained = student.for_explainer(network)(network.truth[:, None], network.edge_index)
    assert explained[network.answer_index].item() == pytest.approx(truth)


def test_a_ground_rule_that_does_not_fire_is_no_part_of_a_mean():
    rules = rules_of("0.8 :: q(X,Y) :- t(X,Y). 0.2 :: q(X,Y) :- s(X,Y). 0.5 :: s(X,Y) :- t(X,Y).")
    student = Student(GRAPH, rules, None, Mean, hops=2)
    network = student.ground(*ASKED[:2])
    assert student.layer(network).y[network.answer_index].item() == pytest.approx(0.8)
    assert student(network).item() == pytest.approx((0.8 + 0.2 * 0.5) / 2)


def test_a_layer_with_its_own_setting_is_fitted_saved_and_loaded(family, quick, tmp_path):
    class Powered(nn.GatedConv):
        def __init__(self, rules, channels, power=1.0, **options):
            super().__init__(rules, channels, **options)
            self.power = power

        def update(self, inputs):
            return inputs.clamp(min=0) ** self.power

    config = quick | {"student": {"epochs": 1, "power": 3}}
    fitted = kgreason.fit(family, model=Powered, config=config, out=tmp_path)
    loaded = kgreason.load(tmp_path, model=Powered)
    assert loaded.model.layer.power == 3
    assert loaded.evaluate() == fitted.evaluate()


@pytest.mark.parametrize("layer", BUILT_IN)
def test_reset_parameters_forgets_the_training(layer):
    student = Student(GRAPH, RULES, ComplEx(GRAPH), layer, update_embeddings=True)
    network, teacher = student.ground(*ASKED[:2]), copy.deepcopy(student.teacher.state_dict())
    before, trained = student(network), student.optimizer().param_groups
    with torch.no_grad():
        for weight in (weight for group in trained for weight in group["params"]):
            weight.fill_(7)
    student.reset_parameters()
    assert not any((weight == 7).any() for weight in student.parameters())
    assert_close(student(network), before)
    assert_close(student.teacher.state_dict(), teacher)


@pytest.mark.parametrize("layer", [*BUILT_IN, Mean, Attention])
@pytest.mark.parametrize("hops", [1, 3])
def test_a_data_loader_gives_the_truths_of_single_networks(layer, hops):
    torch.manual_seed(0)
    graph = random_graph(3, entities=8, facts=30)
    rules = rules_of("r0(X,Y) :- r1(X,A), r0(A,Y). r0(X,Y) :- r0(Y,X). r1(X,Y) :- r2(X,Y).")
    student = Student(graph, rules, ComplEx(graph), layer, hops=hops).requires_grad_(False)
    for weight in student.parameters():
        weight.normal_(std=0.5)
    head, rel = all_queries(graph)
    networks = [student.ground(h, r) for h, r in zip(head[:, None], rel[:, None], strict=True)]
    alone = torch.cat([student(network) for network in networks])
    assert alone.count_nonzero() > 10
    assert_close(torch.cat([student(batch) for batch in DataLoader(networks, 7)]), alone)
    assert_close(student(student.ground(head, rel)), alone)


def test_the_explainer_of_pyg_finds_the_facts_of_the_proof():
    torch.manual_seed(0)
    graph = KnowledgeGraph.from_triples(facts_of("a r m, m s b, a r n, n s c, a t b, x q y"))
    student = Student(
        graph, rules_of("0.9 :: q(X,Y) :- r(X,A), s(A,Y). 0.01 :: q(X,Y) :- t(X,Y)."), None
    )
    head, rel, tail = graph.encode(facts_of("a q b"))[1].unbind(1)
    network, keys = student.ground(head, rel), list(student.state_dict())
    before = student(network)
    explainer = Explainer(
        student.for_explainer(network),
        GNNExplainer(epochs=50, lr=0.1),
        explanation_type="model",
        model_config={"mode": "regression", "task_level": "node", "return_type": "raw"},
        node_mask_type="object",
        edge_mask_type="object",
    )
    answer = network.answer_index[network.answer_entity == tail]
    explanation = explainer(network.truth[:, None], network.edge_index, index=answer)
    assert explanation.validate()
    used = network.atom[network.edge_index[0, explanation.edge_mask > 0.5]]
    assert graph.named(used) == facts_of("a r m, m s b")
    assert_close(student(network), before)
    assert list(student.state_dict()) == keys


@pytest.mark.parametrize("hops", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("layer", [nn.GatedConv, NoisyOr])
def test_a_circle_of_rules_raises_no_score(layer, hops):
    rules = rules_of("0.5 :: q(X,Y) :- t(X,Y). s(X,Y) :- q(X,Y). q(X,Y) :- s(X,Y).")
    student = Student(GRAPH, rules, None, layer, hops=hops, aggregation="sum")
    score = dense(student.predict(*ASKED[:2]))[0, ASKED[2]].item()
    assert score == pytest.approx(0.5 if layer is NoisyOr else 0.5 / 1.5)


@pytest.mark.parametrize("seed", range(12))
def test_a_sum_equals_a_search_that_never_returns_to_an_atom(seed):
    graph, hops = random_graph(seed, entities=5, facts=12), 3 + seed % 2
    rules = random_program(seed, graph) + rules_of(
        "0.7 :: r0(X,Y) :- r0(Y,X). 0.6 :: r1(X,Y) :- r0(X,Y). 0.8 :: r0(X,Y) :- r1(X,A), r0(A,Y)."
    )
    student = Student(graph, rules, None, hops=hops, aggregation="sum", tnorm="product")
    head, rel = all_queries(graph)
    folded, bodies = student.networks.grounder(head, rel), {}
    for atom, rule, body, mask in zip(
        folded.head_index.tolist(),
        folded.rule_type,
        folded.body_index,
        folded.body_mask,
        strict=True,
    ):
        bodies.setdefault(atom, []).append((student.layer.prior[rule].item(), body[mask].tolist()))

    def truth(atom, left, above):
        if folded.is_fact[atom] or left == 0 or atom in above:
            return float(folded.is_fact[atom])
        total = sum(
            weight * math.prod(truth(part, left - 1, {*above, atom}) for part in body)
            for weight, body in bodies.get(atom, [])
        )
        return total / (1 + total)

    expected = torch.tensor([truth(atom, hops, set()) for atom in folded.answer_index.tolist()])
    row, tail = folded.answer_query, folded.answer_entity
    scores = dense(student.predict(head, rel))[row, tail].clamp(min=0)
    assert_close(scores.float(), expected)
    for proofs in student.explain(head[row], rel[row], tail, top=3):
        for proof in proofs:
            check_proof(proof, set(graph.named(graph.triples)))


def test_unfolding_past_the_budget_is_reported():
    graph = KnowledgeGraph.from_triples([(f"e{n}", "r", f"e{n + 1}") for n in range(7)])
    rules = rules_of("r(X,Y) :- r(Y,X). r(X,Y) :- r(X,A), r(A,Y).")
    student = Student(graph, rules, None, hops=6, aggregation="sum", budget=1000)
    query = torch.tensor([0]), torch.tensor([0])
    assert not student.networks.grounder(*query).truncated
    network = student.ground(*query)
    assert network.truncated
    assert network.num_ground_rules < 6 * 1000
    assert student(network).count_nonzero() > 0
