from collections import Counter

import pytest
import torch
from torch.testing import assert_close

import kgreason
from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.mining import mine_bank, selection
from kgreason.models.additive import student as additive
from kgreason.models.kge import DistMult
from kgreason.nn import GatedConv
from kgreason.pipeline import run, schedule
from kgreason.pipeline.schedule import with_most_effort
from tests.oracles import facts_of, rules_of


def test_the_student_proves_held_out_facts(reasoner):
    metrics = reasoner.evaluate()
    assert metrics.mrr > 0.8
    assert metrics.proved >= metrics.hits[1] > 0.7
    assert metrics.protocol.startswith("test split")


def test_the_seed_decides_the_weights_and_the_test_split_does_not(reasoner, family, quick):
    state = torch.get_rng_state()
    untested = kgreason.fit(family.replace(test_triples=family.test_triples[:0]), config=quick)
    assert torch.equal(torch.get_rng_state(), state)
    assert_close(untested.model.state_dict(), reasoner.model.state_dict(), rtol=0, atol=1e-5)
    reseeded = kgreason.fit(family, seed=1, config=quick)
    assert not torch.allclose(reseeded.teacher.entity, reasoner.teacher.entity)


def test_one_file_is_split_for_the_metrics_but_all_of_it_is_evidence(
    family, quick, write_facts, tmp_path
):
    facts = family.named(family.triples)
    kgreason.fit(write_facts(tmp_path / "facts.tsv", facts), config=quick).save(tmp_path / "out")
    reasoner = kgreason.load(tmp_path / "out")
    held_out = len(reasoner.graph.test_triples)
    assert reasoner.evaluate().queries == 2 * held_out
    assert held_out == pytest.approx(len(facts) / 10, rel=0.1)  # Each relation rounds its tenth.
    assert 0.5 < reasoner.evaluate().mrr < 1
    assert sorted(reasoner.evidence.named(reasoner.evidence.triples)) == sorted(facts)
    for head, relation, tail in reasoner.graph.named(reasoner.graph.test_triples)[:10]:
        assert tail not in [answer.entity for answer in reasoner.ask(head, relation, top=99)]


def test_a_saved_teacher_is_reused_and_never_tested_on_what_it_saw(
    family, quick, write_facts, tmp_path
):
    file = write_facts(tmp_path / "facts.tsv", family.named(family.triples))
    teacher = kgreason.fit(file, model="distmult", seed=1, config=quick)
    teacher.save(tmp_path / "teacher")
    student = kgreason.fit(file, teacher=tmp_path / "teacher", seed=2, config=quick)
    assert torch.equal(student.teacher.entity, teacher.model.entity)
    for part in ("edge_index", "valid_triples", "test_triples"):
        assert torch.equal(student.graph[part], teacher.graph[part])


@pytest.mark.parametrize("facts", ["a r b", "a r a", "a r b, b r a, a s b, b s a, b r c"])
@pytest.mark.parametrize("model", ["g-rcbm", "i-dcr", "conve"])
def test_a_tiny_graph_trains_saves_and_answers(facts, model, quick, tmp_path):
    graph = KnowledgeGraph.from_triples(facts_of(facts))
    kgreason.fit(graph, model=model, config=quick).save(tmp_path)
    (answer,) = kgreason.load(tmp_path).ask(*facts_of(facts)[0])
    assert answer.proofs[0].kind == "fact"


def test_a_small_theory_is_chained_and_a_preset_yields_to_the_config(family, quick):
    rules = rules_of("aunt(X,Y) :- sister(X,A), mother(A,Y).")
    assert kgreason.fit(family, rules=rules, config=quick).model.options.hops == 2
    config = quick | {"student": {"epochs": 1, "assume": 1}}
    paper = kgreason.fit(family, rules=rules, preset="paper", config=config)
    assert (paper.model.options.assume, paper.teacher.options.objective) == (1, "logistic")
    assert paper.teacher.options.relation_prediction == 0


def test_countries_uses_its_own_rules_and_needs_nested_proofs(benchmark_graph, quick):
    graph = benchmark_graph("countries-s3")
    reasoner = kgreason.fit("countries-s3", config=quick)
    assert len(reasoner.rules()) == 3
    found = [reasoner.ask(*fact) for fact in graph.named(graph.test_triples)]
    assert max(answer.proofs[0].depth for answers in found for answer in answers) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "g-rbcm"}, "unknown model 'g-rbcm'; nearest: 'g-rcbm'"),
        ({"model": GatedConv([])}, "not a GatedConv object"),
        ({"rules": ["p(X,Y) :- q(X,Y)."]}, "list of Rule objects"),
        ({"teacher": "compex"}, "nearest: 'complex'"),
        ({"model": "complex", "rules": "published"}, "complex takes no rules"),
        ({"model": "sce", "max_rules": 5}, "sce takes no max_rules; these models do: additive"),
        ({"rules": "published"}, "only a benchmark"),
        ({"rules": rules_of("p(X,Y) :- q(X,Y).")}, "none of the 1 rules"),
        ({"preset": "papre"}, "nearest: 'paper'"),
        ({"device": "cuda:99"}, "not available"),
        ({"seed": -1}, "'seed' is wrong"),
        ({"config": {"student": {"hop": 2}}}, r"in \[student\], unknown setting 'hop'"),
        ({"config": {"student": {"hops": 99}}}, "'hops' is wrong"),
        ({"config": {"student": {"budget": 10**9}}}, "'budget' is wrong"),
        ({"config": {"mining": {"budget": 10**20}}}, "'budget' is wrong"),
        ({"config": {"embedding": {"dim": 10**11}}}, "'dim' is wrong"),
        ({"config": {"walker": {"beam": 10**20}}}, "'beam' is wrong"),
    ],
)
def test_a_wrong_argument_is_named(family, arguments, message):
    with pytest.raises(InputError, match=message):
        kgreason.fit(family, **arguments)


@pytest.mark.gpu
@pytest.mark.parametrize("model", ["additive", "g-rcbm", "i-dcr", "sce", "complex"])
def test_a_reasoner_moves_between_a_gpu_and_the_cpu(model, family, quick, tmp_path):
    on_gpu = kgreason.fit(family, model=model, device="cuda", config=quick)
    on_gpu.save(tmp_path)
    on_cpu = kgreason.load(tmp_path)
    assert on_cpu.evaluate().mrr == pytest.approx(on_gpu.evaluate().mrr, abs=0.01)
    query = family.named(family.test_triples)[0][:2]
    scores = [
        [answer.score for answer in reasoner.ask(*query, fallback=True)]
        for reasoner in (on_cpu, kgreason.load(tmp_path, device="cuda"))
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    if model in ("g-rcbm", "i-dcr"):
        assert on_gpu.model.rules == kgreason.fit(family, model=model, config=quick).model.rules


@pytest.mark.parametrize(
    ("model", "config", "epochs"),
    [
        ("additive", {}, 2),
        ("additive", {"embedding": {"epochs": 3}}, 3),
        ("additive", {"additive": {"teacher_share": 0.5}}, 100),
        ("g-rcbm", {}, 100),
    ],
)
def test_only_a_fallback_teacher_has_its_work_bounded(
    model, config, epochs, family, quick, monkeypatch
):
    monkeypatch.setattr(additive, "_QUERIES_OF_A_FALLBACK", 5 * family.num_edges)
    monkeypatch.setattr(run, "train", lambda *_, **__: [])
    reasoner = kgreason.fit(family, model=model, config={"mining": quick["mining"]} | config)
    assert reasoner.teacher.options.epochs == epochs


def test_a_trained_teacher_keeps_its_calibration_and_is_not_changed(reasoner, family, quick):
    before = reasoner.teacher.calibration.clone()
    student = kgreason.fit(family.evidence_only(), teacher=reasoner, config=quick)
    assert student.teacher is not reasoner.teacher
    assert torch.equal(student.teacher.calibration, before)


def test_the_teacher_of_a_custom_layer_is_reused_without_its_class(family, quick, tmp_path):
    class Custom(GatedConv):
        pass

    first = kgreason.fit(family, model=Custom, config=quick)
    first.save(tmp_path)
    second = kgreason.fit(family, teacher=tmp_path, config=quick)
    assert_close(second.teacher.state_dict(), first.teacher.state_dict())


def test_updating_the_embeddings_does_not_shut_the_gates(benchmark_graph):
    benchmark_graph("countries-s2")
    config = {"student": {"epochs": 3}}
    reasoner = kgreason.fit("countries-s2", model="c-rcbm", preset="paper-student", config=config)
    assert reasoner.history[-1].loss < 0.02  # Scoring every answer 0 gives 0.067.


def test_rules_and_settings_select_the_model_that_can_use_them(reasoner, family, quick, tmp_path):
    (tmp_path / "own.pl").write_text("aunt(X,Y) :- sister(X,A), mother(A,Y).")
    assert reasoner.name == "additive"
    for_networks = {name: quick[name] for name in ("student", "mining")}
    for arguments in ({"rules": tmp_path / "own.pl", "config": quick}, {"config": for_networks}):
        assert kgreason.fit(family, teacher=reasoner, **arguments).name == "g-rcbm"
    named = kgreason.fit(family, model="additive", teacher="none", rules=tmp_path / "own.pl")
    assert [rule.distinct for rule, _ in named.rules()] == [True]


def test_only_the_additive_student_does_without_a_teacher(family, quick, reasoner, tmp_path):
    alone = kgreason.fit(family, teacher="none", config=quick, out=tmp_path)
    assert kgreason.load(tmp_path).teacher is None
    assert alone.evaluate().mrr == reasoner.evaluate().mrr
    for arguments in ({"model": "g-rcbm"}, {"config": {"additive": {"teacher_share": 0.5}}}):
        with pytest.raises(InputError, match="without a teacher"):
            kgreason.fit(family, teacher="none", **arguments)


@pytest.mark.parametrize("query", [1e-4, 0.02], ids=["quick", "slow"])
def test_a_whole_fit_keeps_to_its_time(query, family, clock, caplog):
    steps = Counter()

    class Clocked(DistMult):
        """Only its steps and its queries take time."""

        def loss(self, batch):
            clock.now, steps[type(self)] = clock.now + 1, steps[type(self)] + 1
            return super().loss(batch)

        def predict(self, head, rel, hide=None):
            clock.now += query * len(head)
            return super().predict(head, rel, hide)

    class Pupil(Clocked):
        takes = ("teacher",)

        @classmethod
        def build(cls, run):
            run.teacher(required=True)
            return run.train(cls.create(run.graph))

    with caplog.at_level("WARNING"):
        assert kgreason.fit(family, model=Pupil, teacher=Clocked, time=100).calibration
        assert 90 <= clock.now <= 110
        assert steps[Pupil] > steps[Clocked] > 10
        assert "the fit took" not in caplog.text
        kgreason.fit(family, model=Clocked, time=0.5)
        assert "cannot be cut short" in caplog.text
    with pytest.raises(InputError, match="'time' is wrong"):
        kgreason.fit(family, time=0)


def test_a_fit_says_that_it_spent_time_compiling(family, clock, monkeypatch, caplog):
    monkeypatch.setattr(schedule, "seconds_compiling", iter([3, 17]).__next__)
    schedule.Schedule(family, 8, clock.now).report()
    assert caplog.messages[-1].startswith("compiling took 14 s")


@pytest.mark.parametrize("slow", ["teacher", "choice"])
def test_the_choice_of_rules_keeps_to_the_time(slow, family, quick, clock, monkeypatch):
    def timed(owner, name, cost):
        def spend(*arguments, work=getattr(owner, name)):  # noqa: B008
            clock.now += cost(*arguments)
            return work(*arguments)

        monkeypatch.setattr(owner, name, spend)

    teacher = kgreason.fit(family, model="distmult", config=quick)
    timed(additive.AdditiveStudent, "loss", lambda *_: 1)
    if slow == "teacher":
        timed(DistMult, "predict", lambda _, head, *__: 0.01 * len(head))
    else:
        timed(selection._Ranking, "apply", lambda *_: 0.5)
    student = kgreason.fit(family, teacher=teacher, max_rules=100, time=30, config=quick)
    assert 27 <= clock.now <= 33
    assert len(student.rules()) > 10
    assert student.evaluate().mrr > 0.3


def test_a_comparison_has_the_mean_and_the_spread_of_single_fits(family, quick):
    table = kgreason.compare(family, ["transe", "distmult"], seeds=[3, 4], config=quick)
    first, second = (
        kgreason.fit(family, model="distmult", seed=seed, config=quick).evaluate().mrr
        for seed in (3, 4)
    )
    assert list(table.index) == ["transe", "distmult"]
    assert table["mrr", "mean"]["distmult"] == pytest.approx((first + second) / 2)
    assert table["mrr", "std"]["distmult"] == pytest.approx(abs(first - second) / 2**0.5)
    assert len(table.attrs["runs"]) == 4


@pytest.mark.parametrize(("seconds", "wanted"), [(1, 1 / 64), (40, 1 / 4), (400, 1)])
def test_the_miner_gets_the_most_effort_that_ends_in_time(seconds, wanted, clock):
    def mine(effort):
        clock.now += 1 + 64 * effort
        return effort

    assert with_most_effort(mine, seconds) == wanted
    assert clock.now <= max(seconds, 2)


def test_less_effort_mines_from_smaller_samples(family):
    few, all_rules = (mine_bank(family, effort=effort) for effort in (0.01, 1))
    assert 0 < few.size < all_rules.size
