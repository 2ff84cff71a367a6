import pytest
import torch

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.models import LinkPredictor, TrainingOptions
from kgreason.training import train
from tests.oracles import facts_of

FACTS = facts_of("a r b, c r d, e r f")


class Scripted(LinkPredictor):
    """Has the validation answer right after the epochs in `good`, and wrong after the others."""

    def __init__(self, graph, good, error=1.0, **options):
        super().__init__(graph)
        self.options, self.good, self.error = TrainingOptions(**options), good, error
        self.weight, self.batches = torch.nn.Parameter(torch.ones(())), []
        self.register_buffer("epoch", torch.tensor(0))

    def loss(self, batch):
        self.epoch += 1
        self.batches.append(batch)
        return self.error * self.weight

    def predict(self, head, rel, hide=None):
        scores = torch.zeros(len(head), self.graph.num_entities)
        scores[:, [0, 3]] = 1.0 if int(self.epoch) in self.good else -1.0
        return scores


def test_it_stops_after_its_patience_and_keeps_the_best_epoch():
    graph = KnowledgeGraph.from_triples(FACTS, facts_of("a r d"))
    model = Scripted(graph, good={2}, patience=3)
    history = train(model, graph, progress=False)
    assert [epoch.valid_mrr > 0.5 for epoch in history] == [False, True, False, False, False]
    assert model.epoch == 2


def test_with_no_validation_facts_every_epoch_runs_and_each_query_hides_its_fact():
    graph = KnowledgeGraph.from_triples(FACTS)
    model = Scripted(graph, good=(), epochs=7)
    assert [epoch.valid_mrr for epoch in train(model, graph, progress=False)] == [None] * 7
    asked = sorted(torch.stack(model.batches[0], dim=1).tolist())
    assert asked[:2] == [[0, 0, 1, 0], [1, 1, 0, 0]]
    assert len(asked) == 2 * len(FACTS)


def test_a_loss_that_is_not_finite_is_an_error():
    graph = KnowledgeGraph.from_triples(FACTS)
    with pytest.raises(InputError, match="not finite"):
        train(Scripted(graph, good=(), error=torch.nan), graph, progress=False)
