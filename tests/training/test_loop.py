import pytest
import torch
from numba import njit

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.evaluation import Evaluator
from kgreason.models import LinkPredictor, TrainingOptions
from kgreason.training import Journal, train
from kgreason.training.budget import now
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


class Clocked(Scripted):
    """Spends made-up time: `step` seconds on a batch, and `query` seconds on ranking one query."""

    def __init__(self, graph, clock, step, query, fail_at=None, **options):
        super().__init__(graph, good=(), batch_size=4, **options)
        self.clock, self.costs, self.fail_at, self.seen = clock, (step, query), fail_at, []

    def loss(self, batch):
        self.clock.now += self.costs[0]
        if self.fail_at and self.clock.now > self.fail_at:
            raise KeyboardInterrupt
        return super().loss(batch)

    def predict(self, head, rel, hide=None):
        self.clock.now += self.costs[1] * len(head)
        return super().predict(head, rel, hide)

    def learning_rate_factor(self, progress, step):
        self.seen.append((progress, step))
        return 1 - progress

    def optimizer(self):
        return torch.optim.SGD(self.parameters(), lr=1.0)


@pytest.fixture(scope="module")
def ring():
    train, valid = ([(f"e{i}", "r", f"e{(i + d) % 200}") for i in range(200)] for d in (1, 2))
    return KnowledgeGraph.from_triples(train, valid)


def test_a_model_sets_its_rate_from_the_progress_and_can_train_for_its_whole_plan(clock):
    graph = KnowledgeGraph.from_triples(FACTS, facts_of("a r d"))
    model = Clocked(graph, clock, 0, 0, epochs=8, patience=None)
    assert len(train(model, graph, progress=False)) == 8
    assert model.seen == [(step / 16, step) for step in range(16)]
    assert model.weight.item() == pytest.approx(1 - sum(1 - step / 16 for step in range(16)))


@pytest.mark.parametrize("sparse", [False, True])
def test_gradients_are_clipped(sparse):
    graph = KnowledgeGraph.from_triples(FACTS)
    model = Scripted(graph, good=(), epochs=1, clip_norm=0.5)
    model.table, twice = torch.nn.Embedding(2, 1, sparse=sparse), torch.tensor([1, 1])
    model.loss = lambda _: 3 * model.weight + 2 * model.table(twice).sum()
    model.optimizer = lambda: torch.optim.SGD(model.parameters(), lr=1.0)
    before = model.table.weight[1].item()
    train(model, graph, progress=False)
    moved = 1 - model.weight.item(), before - model.table.weight[1].item()
    assert moved == pytest.approx((0.3, 0.4), abs=1e-5)


@pytest.mark.parametrize(
    ("step", "query"),
    [(0.01, 1e-4), (2, 1e-4), (0.2, 0.3), (2, 0.3)],
    ids=["many epochs", "part of one", "slow validation", "both slow"],
)
def test_a_time_budget_is_used_and_kept(step, query, clock, ring):
    model = Clocked(ring, clock, step, query, epochs=2, patience=1)
    train(model, ring, time=100, progress=False)
    assert 90 <= clock.now <= 110
    shares = [progress for progress, _ in model.seen]
    assert shares == sorted(shares)
    assert shares[0] < 0.1 < 0.9 < shares[-1] <= 1


@pytest.mark.parametrize(("seconds", "warns"), [(10, True), (100, False)])
def test_a_time_that_allows_few_steps_is_not_passed_over(seconds, warns, clock, ring, caplog):
    train(Clocked(ring, clock, 1, 0), ring, time=seconds, progress=False)
    assert ("has learned little" in caplog.text) == warns


def test_the_clock_stands_still_while_a_loop_compiles(monkeypatch):
    monkeypatch.setattr("kgreason.ops.clock.monotonic", lambda: 0.0)
    loop, before = njit(lambda x: x + 1), now()
    loop(1)
    after = now()
    loop(2)
    assert now() == after < before, "only compiling is taken off the time"


def test_a_slow_epoch_under_a_time_budget_still_ends_in_a_checkpoint(clock, ring, tmp_path):
    def run(**costs):
        torch.manual_seed(0)
        model = Clocked(ring, clock, 100, 0, **costs)
        with Journal(tmp_path, resume=True) as journal:
            train(model, ring, time=7200, journal=journal, progress=False)
        return model

    with pytest.raises(KeyboardInterrupt):
        run(fail_at=1000)
    assert run().seen[0] == (pytest.approx(700 / 7200), 7)


def test_a_resumed_run_spends_what_was_left(clock, ring, tmp_path):
    def run(seconds, **costs):
        torch.manual_seed(0)
        model, clock.now = Clocked(ring, clock, 0.2, 1e-3, **costs), 0.0
        with Journal(tmp_path, resume=True) as journal:
            train(model, ring, time=seconds, journal=journal, progress=False)
        return model

    with pytest.raises(KeyboardInterrupt):
        run(100, fail_at=65)
    progress, step = run(97).seen[0]
    assert (progress, step) == (pytest.approx(0.62, abs=0.02), 300)
    assert clock.now == pytest.approx(38, abs=1)


def test_the_log_says_how_its_mrr_differs_from_that_of_evaluate(caplog):
    graph = KnowledgeGraph.from_triples(FACTS, facts_of("a r d"))
    caplog.set_level("INFO", "kgreason")
    history = train(model := Scripted(graph, good={1}, epochs=1), graph, progress=False)
    assert history[0].valid_mrr == Evaluator(graph, graph.valid_triples).evaluate(model).mrr
    assert "test facts" not in caplog.text
    graph = KnowledgeGraph.from_triples(FACTS, facts_of("a r d"), facts_of("a r f"))
    train(Scripted(graph, good={1}, epochs=1), graph, progress=False)
    assert "test facts count as wrong answers here" in caplog.text
