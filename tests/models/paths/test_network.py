import copy

import pytest
import torch
from torch.testing import assert_close

from kgreason.data import KnowledgeGraph, Queries
from kgreason.logic import check_proof
from kgreason.models.paths import PathModel
from kgreason.nn import NBFConv, PathConv
from kgreason.testing import ModelContract, dense

QUICK = {"epochs": 1, "epoch_size": 256, "hops": 3, "frontier": 12}


class TensorForm(PathConv):
    def message(self, x_j, weight):
        return x_j * weight


class Mean(PathConv):
    def aggregate(self, inputs, index, dim_size):
        total = inputs.new_zeros(dim_size, inputs.size(1)).index_add(0, index, inputs)
        return total / index.bincount(minlength=dim_size)[:, None]


class Rolled(PathConv):
    def message(self, x_j, weight, edge_type):
        return x_j.roll(1, 1) * weight + x_j * (edge_type % 2)[:, None]

    def gate(self, senders, hop):
        return (senders.profile + senders.priority[:, None]).sigmoid()


class Squashed(PathConv):
    def message(self, x_j, weight):
        return (x_j * weight).tanh()


class TestPaths(ModelContract):
    def make_model(self, graph):
        return PathModel(graph, **QUICK)


class TestSubclass(ModelContract):
    def make_model(self, graph):
        return PathModel(graph, layer=Rolled, **QUICK | {"frontier": None, "hops": 2})


class TestNBFNet(ModelContract):
    def make_model(self, graph):
        return PathModel(graph, layer=NBFConv, **QUICK | {"frontier": None, "hops": 2})


def random_graph(seed, entities=14, relations=3, facts=45):
    """It has loops, and an entity with no fact."""
    generator = torch.Generator().manual_seed(seed)
    limits = entities - 1, relations, entities - 1
    ids = torch.stack([torch.randint(n, (facts,), generator=generator) for n in limits], dim=1)
    return KnowledgeGraph.from_triples(
        [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in ids.tolist()],
        entity_names=[f"e{i}" for i in range(entities)],
    )


def random_model(seed, layer=PathConv, graph=None, **options):
    torch.manual_seed(seed)
    model = PathModel(graph or random_graph(seed), layer=layer, **QUICK | options)
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    return model


def queries_of(model):
    """Each hides its own fact, the next one, and nothing or its own again."""
    graph = model.graph
    queries = Queries.from_triples(graph.triples, graph.num_relations, evidence=True)
    own = queries.hide
    return queries._replace(hide=torch.stack([own, own.roll(1), own.where(own % 2 == 0, -1)], 1))


def every_proof(model, queries):
    scores = model.predict(queries.head, queries.rel, queries.hide)
    scores[model.neighbors.index.neighbors(queries.head, queries.rel, queries.hide)] = -torch.inf
    scores[torch.arange(len(scores)), queries.head] = -torch.inf
    row, entity = scores.isfinite().nonzero().unbind(1)
    asked = queries.select(row)._replace(tail=entity)
    return asked, scores[row, entity].tolist(), model.explain(*asked, top=10**6)


# The larger two have more facts to an entity than a block holds, and more relations than role bits.
@pytest.mark.parametrize(("relations", "facts"), [(3, 45), (2, 150), (40, 150)])
@pytest.mark.parametrize("limits", [{"frontier": None}, {"frontier": 3}, {"fanout": 2}])
def test_the_compiled_loops_equal_the_tensor_form(relations, facts, limits):
    graph = random_graph(relations, relations=relations, facts=facts)
    layers = PathConv, TensorForm
    models = [random_model(relations, layer, graph, draws=10**6, **limits) for layer in layers]
    assert [model.layer.is_stock for model in models] == [True, False]
    queries, results = queries_of(models[0]), []
    for model in models:
        (loss := model.loss(queries)).backward()
        gradients = {name: weight.grad for name, weight in model.named_parameters()}
        results.append([model.predict(queries.head, queries.rel, queries.hide), loss, gradients])
    assert_close(*results, rtol=1e-3, atol=1e-4)


def test_drawing_wrong_answers_leaves_the_mean_gradient_alone():
    def gradient(model, repeats):
        for _ in range(repeats):
            (model.loss(queries_of(model)) / repeats).backward()
        return torch.cat([weight.grad.flatten() for weight in model.parameters()])

    exact, once, mean = (
        gradient(random_model(0, draws=d), n) for d, n in [(10**6, 1), (2, 1), (2, 100)]
    )
    assert (mean - exact).norm() < 0.2 * (once - exact).norm()


def test_the_gradient_is_the_same_on_any_number_of_threads():
    found, before = [], torch.get_num_threads()
    for threads in (1, 3):
        torch.set_num_threads(threads)
        model = random_model(0, draws=2)
        model.loss(queries_of(model)).backward()
        found.append([model.network.profile.grad, model.layer.mix.grad])
    torch.set_num_threads(before)
    assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("layer", [PathConv, Mean, Rolled])
def test_the_proofs_of_a_linear_layer_add_up_to_the_score(layer):
    model = random_model(1, layer, frontier=4)
    asked, scores, found = every_proof(model, queries_of(model).select(slice(6)))
    facts = model.graph.named(model.graph.triples)
    assert max(map(len, found)) > 5
    for hidden, score, proofs in zip(asked.hide.tolist(), scores, found, strict=True):
        total = sum(proof.score for proof in proofs) + proofs[0].context.score
        assert total == pytest.approx(score, abs=1e-3)
        for proof in proofs:
            assert not proof.attribution
            check_proof(proof, {fact for i, fact in enumerate(facts) if i not in hidden})


@pytest.mark.parametrize("layer", [Squashed, NBFConv])
def test_the_proofs_of_other_layers_are_called_attributions(layer):
    model = random_model(1, layer)
    for proofs in every_proof(model, queries_of(model).select(slice(2)))[2]:
        assert proofs[0].to_json()["attribution"]


def test_a_rule_has_the_points_of_its_walks():
    graph = KnowledgeGraph.from_triples(
        [("a", "r", "b"), ("b", "s", "c"), ("a", "s", "c"), ("d", "q", "e")]
    )
    model = random_model(0, graph=graph, hops=2)
    (a, _, c, *_), (q, _, s) = range(5), range(3)
    query = Queries(*torch.tensor([[a], [q], [c]]), torch.tensor([[-1]]))
    first, second = model.search.spread(model.network, query).hops
    weight, mix = model.layer.relation_weights(query.rel)[0], model.layer.mix

    # The walk a, b, c: only `a` sends to `b`, so the state of `b` is all its own.
    into_c = second.receiver == c
    mixed = ((second.sent * second.gate)[second.sender] * second.weight)[into_c].sum(0) @ mix[1]
    factor = (mixed > 0) / (0.1 + mixed.square().mean()).sqrt()
    gate = second.gate[second.entity == 1][0]
    state = (first.state[1] * gate * weight[1, s]) @ mix[1] * factor
    by_body = {tuple(x.relation for x in p.rule.body): p for p in model.explain(*query, top=9)[0]}
    assert by_body.keys() == {("r", "s"), ("s",)}
    assert by_body["r", "s"].score == pytest.approx(
        (state @ model.network.readout(query.rel)[0, 1]).item(), abs=1e-5
    )


def test_an_entity_answers_itself_only_where_its_relation_has_loops():
    facts = [("a", "same", "a"), ("a", "r", "b"), ("b", "r", "c")]
    model = random_model(0, graph=KnowledgeGraph.from_triples(facts))
    head, rel = torch.tensor([1, 1]), torch.tensor([0, 1])
    assert model.predict(head, rel)[:, 1].isfinite().tolist() == [False, True]
    none, (proof,) = model.explain(head, rel, head)
    assert none == []
    check_proof(proof, set(facts))


def test_sparse_scores_equal_dense_ones(monkeypatch):
    model = random_model(0, frontier=2, hops=2)
    head, rel, _, hide = queries_of(model)
    expected = model.predict(head, rel, hide)
    monkeypatch.setattr("kgreason.models.paths.model._MOST_DENSE", 0)
    scores = model.predict(head, rel, hide)
    assert scores.is_sparse
    assert_close(dense(scores), expected)


def test_the_prior_of_all_entities_is_the_context_of_each():
    model = random_model(2)
    asked, _, found = every_proof(
        model, queries_of(model).select(slice(4))._replace(hide=torch.full((4, 1), -1))
    )
    priors = model.guesser.predict(asked.head, asked.rel).gather(1, asked.tail[:, None])[:, 0]
    assert [p[0].context.score for p in found] == pytest.approx(priors.tolist(), abs=1e-4)


def test_a_hook_is_never_skipped():
    model = random_model(0)
    head, rel, _, hide = queries_of(model)
    hooked = copy.deepcopy(model)
    hooked.layer.register_message_forward_hook(lambda _, inputs, output: 2 * output)
    assert not torch.allclose(hooked.predict(head, rel, hide), model.predict(head, rel, hide))


def test_a_struck_rule_loses_its_points_and_its_proofs():
    model = random_model(1, frontier=4)
    asked, scores, found = every_proof(model, queries_of(model).select(slice(3)))
    rule = max(found, key=len)[0].rule
    struck = model.without_rules([rule]).with_evidence(model.graph)
    after = struck.predict(asked.head, asked.rel, asked.hide).gather(1, asked.tail[:, None])[:, 0]
    for score, now, proofs, left in zip(
        scores, after.tolist(), found, struck.explain(*asked, top=10**6), strict=True
    ):
        assert {p.rule for p in left} == {p.rule for p in proofs} - {rule}
        lost = sum(p.score for p in proofs if p.rule == rule)
        assert now == (pytest.approx(score - lost, abs=1e-3) if left else -torch.inf)


def test_an_id_that_the_graph_lacks_is_an_error():
    with pytest.raises(IndexError):
        random_model(0).predict(torch.tensor([14]), torch.tensor([0]))


@pytest.mark.parametrize("layer", [PathConv, TensorForm])
def test_unique_attributes_do_not_crowd_the_frontier(layer):
    facts = [("a", "r", "b"), ("b", "r", "c"), *(("a", "tag", f"t{i}") for i in range(40))]
    graph = KnowledgeGraph.from_triples(facts)
    ids = graph.entity_ids()
    for seed in range(8):
        model = random_model(seed, layer, graph, frontier=2, hops=2)
        assert model.predict(torch.tensor([ids["a"]]), torch.tensor([0]))[0, ids["c"]].isfinite()


@pytest.mark.parametrize("tail", [-1, 14])
def test_an_answer_that_the_graph_lacks_is_an_error(tail):
    with pytest.raises(IndexError):
        random_model(0).loss(Queries(*torch.tensor([[0], [0], [tail], [-1]])))


def test_a_loss_in_inference_mode_does_not_hinder_training():
    model = random_model(0, draws=10**6)
    queries = queries_of(model)
    with torch.inference_mode():
        expected = model.loss(queries).item()
    (loss := model.loss(queries)).backward()
    assert loss.item() == pytest.approx(expected)
