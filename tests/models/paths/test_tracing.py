import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from kgreason.data import Queries
from kgreason.discovery import best_candidates
from kgreason.models.paths import PathModel
from kgreason.nn import PathConv
from kgreason.ops.paths import tracing
from kgreason.ops.paths.chains import Chains
from tests.models.paths.test_network import (
    TensorForm,
    every_proof,
    queries_of,
    random_graph,
    random_model,
)


def traced(model, beam):
    """The prior of each answer, and the points of each chain by its size and its best path."""
    size, found = model.graph.num_entities, {}
    queries = queries_of(model).select(torch.arange(0, 80, 7).repeat(size))
    asked = queries._replace(tail=torch.arange(size).repeat_interleave(len(queries.head) // size))
    with torch.no_grad():
        traces = list(
            model.search.traces(model.network, asked, torch.arange(len(asked.head)), beam)
        )
    for trace in traces:
        rows = trace.rows.tolist()
        found |= zip(rows, trace.prior.tolist(), strict=True)
        for answer, entity, rel, points, paths in zip(
            *(x.tolist() for x in trace.chains), strict=True
        ):
            found[rows[answer], *rel, *entity, paths] = points
    return found


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("beam", "limits"), [(2, {}), (5, {"hops": 5}), (4, {"fanout": 1}), (256, {"frontier": 4})]
)
def test_the_compiled_beam_equals_the_tensor_form(seed, beam, limits):
    fast, slow = (traced(random_model(seed, own, **limits), beam) for own in (PathConv, TensorForm))
    assert len(slow) > 200
    assert fast == pytest.approx(slow, abs=1e-4)


def test_the_first_proof_speaks_for_an_answer_if_any_rule_does(monkeypatch):
    monkeypatch.setattr("kgreason.models.paths.prover._BEAM", 4)
    model = random_model(0)
    asked, _, found = every_proof(model, queries_of(model))
    has_reason = [max(proof.score for proof in proofs) > 0 for proofs in found]
    assert [first.score > 0 for (first,) in model.explain(*asked)] == has_reason
    monkeypatch.setattr("kgreason.models.paths.prover._WIDE_BEAM", 4)
    assert [first.score > 0 for (first,) in model.explain(*asked)] != has_reason


def open_queries(model):
    """Every query, and its known answers with some more to leave out, in no order."""
    size, relations = model.graph.num_entities, 2 * model.graph.num_relations
    head, rel = torch.cartesian_prod(torch.arange(size), torch.arange(relations)).unbind(1)
    row, entity = model.neighbors.index.neighbors(head, rel)
    more = torch.randint(len(head), (60,)), torch.randint(size, (60,))
    return head, rel, (torch.cat([row, more[0]]), torch.cat([entity, more[1]]))


@pytest.mark.parametrize(
    ("kind", "top", "proofs"),
    [("plain", 1, 1), ("plain", 20, 1), ("plain", 3, 10), ("typed", 4, 3), ("tied", 3, 1)],
)
def test_one_pass_gives_the_answers_and_proofs_of_two(kind, top, proofs, monkeypatch):
    monkeypatch.setattr("kgreason.models.paths.search._MOST_PATHS", 4096)
    graph = random_graph(top)
    if kind == "typed":
        types = torch.arange(graph.num_entities) - 2
        graph = graph.replace(entity_type=types.clamp(min=-1), type_names=list("abcdefghijkl"))
    model = random_model(top, graph=graph, frontier=3)
    for weight in model.parameters() if kind == "tied" else ():
        weight.data.zero_()
    head, rel, skip = open_queries(model)
    nothing = torch.full_like(head, -1)
    row, entity, _, score = best_candidates(model, Queries(head, rel, nothing, nothing), skip, top)

    found = model.best_proved(head, rel, skip, top, proofs)
    assert len(row) > 60
    assert (found.row.tolist(), found.entity.tolist()) == (row.tolist(), entity.tolist())
    assert found.score.tolist() == score.tolist()
    assert found.proofs == model.explain(head[row], rel[row], entity, top=proofs)


@pytest.mark.parametrize("sign", [1, -1])
def test_one_pass_refuses_nan(sign):
    model = random_model(0)
    model.network.profile.data[0] = model.network.by_count.own.data[0] = math.copysign(
        math.nan, sign
    )
    with pytest.raises(FloatingPointError):
        model.best_proved(*open_queries(model), 2, 1)


def test_one_pass_is_not_taken_where_it_would_give_other_answers():
    class Doubled(PathModel):
        def predict(self, head, rel, hide=None):
            return 2 * super().predict(head, rel, hide)

    model = random_model(0)
    asked = open_queries(model)
    rule = model.best_proved(*asked, 1, 1).proofs[0][0].rule
    for other in (Doubled(model.graph), model.without_rules([rule]), random_model(0, TensorForm)):
        assert other.best_proved(*asked, 1, 1) is None


def test_forgetting_the_records_changes_no_proof(monkeypatch):
    model = random_model(0)
    expected = every_proof(model, queries_of(model))[2]
    monkeypatch.setattr("kgreason.models.paths.records._MOST_RECORDS", 0)
    assert every_proof(random_model(0), queries_of(model))[2] == expected


@pytest.mark.parametrize("seed", range(3))
def test_chains_sum_their_paths_and_show_the_strongest(seed):
    torch.manual_seed(seed)
    answer, points = torch.randint(9, (200,)).sort().values, torch.randint(-4, 5, (200,)).float()
    is_padding = torch.arange(3) > torch.randint(3, (200, 1))
    entity, rel = (torch.randint(size, (200, 3)).masked_fill(is_padding, -1) for size in (9, 2))
    rel[:, 0], groups = -1, defaultdict(list)
    for own, stops, via, x in zip(
        *(c.tolist() for c in (answer, entity, rel, points)), strict=True
    ):
        if via[1] >= 0:
            groups[own, *via].append((x, stops[::-1]))
    expected = []
    for (own, *via), paths in groups.items():
        total = sum(x for x, _ in paths)
        expected.append((own, (max if total >= 0 else min)(paths)[1][::-1], via, total, len(paths)))
    chains = Chains.of_paths(answer, entity, rel, points)
    expected.sort(key=lambda chain: (chain[0], -chain[3]))
    assert list(zip(*(column.tolist() for column in chains), strict=True)) == expected


def test_an_interrupted_proof_leaves_later_answers_alone(monkeypatch):
    model, spread = random_model(0), tracing.spread
    head, rel, _, hide = queries = queries_of(model).select(slice(1))
    expected = model.predict(head, rel, hide)

    def interrupted(*arguments):
        """Python raises a Ctrl-C as soon as the compiled loop that it fell in returns."""
        spread(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(tracing, "spread", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.explain(*queries)
    assert torch.equal(model.predict(head, rel, hide), expected)


def test_a_servers_threads_leave_torchs_number_of_threads_alone(monkeypatch):
    model, changes = random_model(0), []
    asked = open_queries(model)
    expected = model.best_proved(*asked, 2, 2).proofs
    monkeypatch.setattr(torch, "set_num_threads", changes.append)
    with ThreadPoolExecutor(2) as server:
        found = list(server.map(lambda _: model.best_proved(*asked, 2, 2).proofs, range(2)))
    assert (found, changes) == ([expected, expected], [])
