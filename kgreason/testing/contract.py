"""What the trainer, the evaluator and the reasoner rely on in a `LinkPredictor`."""

import copy
from collections.abc import Mapping
from typing import Any

import pytest
import torch
from torch import Tensor
from torch.testing import assert_close

from kgreason.data import KnowledgeGraph, Queries
from kgreason.datasets import generate_family
from kgreason.logic import FactSet, check_proof
from kgreason.mining import mine_rules
from kgreason.models import LinkPredictor
from kgreason.models.kge import ComplEx
from kgreason.models.students import Student
from kgreason.nn import RuleConv
from kgreason.training import train

_CLOSE: dict[str, Any] = {"rtol": 1e-4, "atol": 1e-4}


def dense(scores: Tensor) -> Tensor:
    """Dense or sparse `scores` `[batch, entities]` as dense ones, with −inf for no entry."""
    if not scores.is_sparse:
        return scores
    filled = scores.values().new_full(scores.shape, -torch.inf)
    return filled.index_put(tuple(scores.indices()), scores.values())


class ModelContract:
    """Subclass it as `TestYourModel`, and give `make_model`."""

    def make_model(self, graph: KnowledgeGraph) -> LinkPredictor:
        """A small, untrained model of `graph`, with options that train it for an epoch or two."""
        raise NotImplementedError

    @pytest.fixture(scope="class")
    @classmethod
    def graph(cls) -> KnowledgeGraph:
        return generate_family(36, generations=3, misleading=0.5).graph

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, graph: KnowledgeGraph) -> LinkPredictor:
        return cls()._trained(graph)

    @pytest.fixture
    def batch(self, graph: KnowledgeGraph) -> Queries:
        """Training facts, asked in both directions."""
        queries = Queries.from_triples(graph.triples, graph.num_relations, evidence=True)
        return queries.select(slice(None, None, len(queries.head) // 8))

    def test_scores_every_entity(self, model: LinkPredictor, batch: Queries) -> None:
        scores = model.predict(batch.head, batch.rel, batch.hide)
        assert scores.shape == (len(batch.head), model.graph.num_entities)
        assert not scores.is_sparse or scores.is_coalesced()
        assert (dense(scores) < torch.inf).all(), "a score is NaN or +inf"
        assert dense(scores).isfinite().any()

    def test_a_batch_equals_its_queries_alone(self, model: LinkPredictor, batch: Queries) -> None:
        alone = [_scores(model, batch.select(slice(i, i + 1))) for i in range(len(batch.head))]
        assert_close(_scores(model, batch), torch.cat(alone), **_CLOSE)

    def test_hiding_a_fact_equals_deleting_it(self, model: LinkPredictor, batch: Queries) -> None:
        graph = model.graph
        for row, fact in enumerate(batch.hide.tolist()):
            rest = graph.replace(torch.cat([graph.triples[:fact], graph.triples[fact + 1 :]]))
            query = batch.select(slice(row, row + 1))
            deleted = model.with_evidence(rest).predict(query.head, query.rel)
            assert_close(_scores(model, query), dense(deleted), **_CLOSE)

    def test_each_scored_answer_has_valid_proofs(
        self, model: LinkPredictor, batch: Queries
    ) -> None:
        graph, scored = model.graph, _scores(model, batch).isfinite()
        row, entity = torch.ones_like(scored).nonzero().unbind(1)
        found = model.explain(batch.head[row], batch.rel[row], entity, batch.hide[row], top=2)
        assert [bool(proofs) for proofs in found] == (
            scored & model.gives_proofs
        ).flatten().tolist()
        facts = graph.named(graph.triples)
        visible = {fact: FactSet(set(facts) - {facts[fact]}) for fact in batch.hide.tolist()}
        assumes = isinstance(model, Student) and model.options.assume > 0
        for query, tail, proofs in zip(row.tolist(), entity.tolist(), found, strict=True):
            head, rel, _, hidden = (int(column[query]) for column in batch)
            ends = (head, tail) if rel < graph.num_relations else (tail, head)
            assert len(proofs) <= 2
            # The path network leads with its most reliable rule, which need not be the largest.
            ordered = proofs[1:] if proofs and proofs[0].groundings else proofs
            assert ordered == sorted(ordered, key=lambda p: (p.score < 0, -abs(p.score)))
            for proof in proofs:
                assert proof.atom == graph.atom(ends[0], rel % graph.num_relations, ends[1])
                check_proof(proof, visible[hidden], allow_assumed=assumes)

    def test_the_loss_has_a_gradient(self, model: LinkPredictor, batch: Queries) -> None:
        learner = copy.deepcopy(model).train()
        learner.zero_grad()
        loss = learner.loss(batch)
        assert loss.shape == ()
        loss.backward()
        gradients = [p.grad.to_dense() for p in learner.parameters() if p.grad is not None]
        assert all(gradient.isfinite().all() for gradient in gradients)
        assert any(gradient.any() for gradient in gradients)

    def test_the_test_split_changes_no_weight(
        self, model: LinkPredictor, graph: KnowledgeGraph
    ) -> None:
        other = self._trained(graph.replace(test_triples=graph.test_triples[:1]))
        assert_close(other.state_dict(), model.state_dict())

    def test_the_state_dict_holds_all_that_was_learned(
        self, model: LinkPredictor, graph: KnowledgeGraph, batch: Queries
    ) -> None:
        torch.manual_seed(1)
        fresh = self.make_model(graph).eval()
        fresh.load_state_dict(model.state_dict())
        assert_close(_scores(fresh, batch), _scores(model, batch))

    def test_no_tensor_is_made_on_the_default_device(
        self, model: LinkPredictor, batch: Queries
    ) -> None:
        expected = _scores(model, batch), model.explain(*batch)
        with torch.device("meta"):
            assert_close(_scores(model, batch), expected[0])
            assert model.explain(*batch) == expected[1]
            assert model.loss(batch).isfinite()

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    def test_a_gpu_agrees_with_the_cpu(
        self, model: LinkPredictor, graph: KnowledgeGraph, batch: Queries
    ) -> None:
        on_gpu = self._trained(graph.clone().to("cuda"))
        on_gpu.load_state_dict(model.state_dict())
        scores = _scores(on_gpu, Queries(*(column.cuda() for column in batch)))
        assert scores.is_cuda
        assert_close(scores, _scores(model, batch), rtol=1e-3, atol=5e-3, check_device=False)

    def _trained(self, graph: KnowledgeGraph) -> LinkPredictor:
        torch.manual_seed(0)
        model = self.make_model(graph)
        train(model, graph, progress=False)
        return model.eval()


class LayerContract(ModelContract):
    """Subclass it as `TestYourLayer`, and set `layer`; `options` are any of `StudentOptions`."""

    layer: type[RuleConv]
    options: Mapping[str, Any] = {}

    def test_values_stay_between_0_and_1(self, model: Student, batch: Queries) -> None:
        pushed = copy.deepcopy(model).requires_grad_(False)
        network = pushed.ground(batch.head, batch.rel, batch.hide)
        torch.manual_seed(0)
        for parameter in pushed.layer.parameters():  # Wherever training may take the weights.
            parameter.normal_(std=3)
        for student in (model, pushed):
            truth = student(network)
            assert ((truth >= 0) & (truth <= 1)).all(), "`message` must return values in [0, 1]"

    def make_model(self, graph: KnowledgeGraph) -> LinkPredictor:
        teacher = ComplEx(graph, dim=8, epochs=3, batch_size=128)
        train(teacher, graph, progress=False)
        rules = mine_rules(graph, max_length=2, rules_per_relation=3)
        options = {"hops": 2, "epochs": 1, "epoch_size": 128, "batch_size": 32, **self.options}
        return Student(graph, rules, teacher, self.layer, **options)


@torch.no_grad()
def _scores(model: LinkPredictor, batch: Queries) -> Tensor:
    return dense(model.predict(batch.head, batch.rel, batch.hide))
