"""A user's class is fitted, saved and loaded like a built-in one."""

import pytest
import torch
from torch_geometric.nn import DistMult as PyGDistMult

import kgreason
from kgreason import InputError
from kgreason.data import FactIndex, Queries
from kgreason.models import LinkPredictor, PyGTeacher, Teacher, TrainingOptions
from kgreason.models.additive import AdditiveStudent
from kgreason.models.kge import DistMult
from kgreason.models.students import Student
from kgreason.models.walker import Policy, Walker
from kgreason.nn import GatedConv, RuleConv
from kgreason.viz import write_report


class Minimal(LinkPredictor):
    def __init__(self, graph, width=8, scale=1):
        super().__init__(graph)
        self.entity = torch.nn.Embedding(graph.num_entities, width)
        self.relation, self.scale = torch.nn.Embedding(2 * graph.num_relations, width), scale

    def predict(self, head, rel, hide=None):
        return self.scale * (self.entity(head) * self.relation(rel)) @ self.entity.weight.T


class Degree(LinkPredictor):
    """It has nothing to train."""

    def predict(self, head, rel, hide=None):
        degree = self.graph.edge_index.flatten().bincount(minlength=self.graph.num_entities)
        return degree.float().repeat(len(head), 1)


class Neighbours(Teacher):
    """A teacher that reads the facts, with a section of its own."""

    class Options(TrainingOptions):
        start: float = 0.0

    section = "neighbours"

    def __init__(self, graph, **options):
        super().__init__(graph, **options)
        self.weight = torch.nn.Parameter(torch.tensor(self.options.start))

    def score_all(self, head, rel, hide=None):
        near = torch.zeros(len(head), self.graph.num_entities)
        near[FactIndex.from_graph(self.graph).neighbors(head, rel, hide)] = 1
        return (near * self.weight).exp()

    def embed_and_score(self, head, rel, tail, hide=None):
        score = self.score_all(head, rel, hide).gather(1, tail[:, None])
        return score, score[:, 0]


class Narrow(DistMult):
    def __init__(self, graph, **options):
        super().__init__(graph, regularization=0.5, **options)

    def query(self, head, rel):
        return head * rel.tanh()


class Tempered(RuleConv):
    def __init__(self, rules, channels, temperature=1.0, **options):
        super().__init__(rules, channels, **options)
        self.trust, self.temperature = torch.nn.Parameter(self.prior.logit()), temperature

    def message(self, y_body, rule_type):
        return (self.trust[rule_type] / self.temperature).sigmoid() * self.tnorm(y_body)


class OwnLoss(Student):
    layer_class = Tempered

    def loss(self, batch):
        return super().loss(batch) + self.layer.trust.square().mean()


class Doubled(AdditiveStudent):
    def loss(self, batch):
        return 2 * super().loss(batch)


class Shallow(Walker):
    def make_policy(self):
        return Policy(self.graph.num_entities, self.graph.num_relations, self.options.dim, 1, 0.0)


CASES = {
    Minimal: {"width": 4, "scale": 0.5, "epochs": 2},
    Degree: {},
    Neighbours: {"start": 1.0, "epochs": 1},
    Narrow: {"dim": 6},
    Tempered: {"temperature": 3.0},
    OwnLoss: {"temperature": 3.0},
    Doubled: {"epochs": 1},
    Shallow: {"epochs": 1, "epoch_size": 64},
}


@pytest.mark.parametrize("cls", CASES)
def test_it_is_saved_and_loaded_as_itself(cls, family, quick, tmp_path):
    fitted = kgreason.fit(family, model=cls, options=CASES[cls], config=quick, out=tmp_path)
    loaded, query = kgreason.load(tmp_path, model=cls), family.named(family.test_triples)[0][:2]
    assert loaded.name == cls.__name__
    assert any(type(module) is cls for module in loaded.model.modules())
    assert CASES[cls].items() <= dict(loaded.model.options).items()
    assert loaded.ask(*query) == fitted.ask(*query) != []
    assert all(0 < answer.probability < 1 for answer in loaded.ask(*query))
    assert loaded.evaluate() == fitted.evaluate()
    for wrong in (None, "g-rcbm", GatedConv, Student, Minimal if cls is Degree else Degree):
        with pytest.raises(InputError, match=f"a saved {cls.__name__}.*--model .*:{cls.__name__}"):
            kgreason.load(tmp_path, model=wrong)


def test_a_setting_that_the_constructor_fixes_is_not_passed_to_it_again(family, tmp_path):
    kgreason.Reasoner(family, Narrow(family, dim=6)).save(tmp_path)
    kgreason.load(tmp_path, model=Narrow).save(tmp_path)
    options = kgreason.load(tmp_path, model=Narrow).model.options
    assert (options.dim, options.regularization) == (6, 0.5)


def test_a_minimal_model_learns_and_is_reported(family, tmp_path):
    reasoner = kgreason.fit(family, model=Minimal, options={"width": 16, "epochs": 12})
    assert reasoner.evaluate().mrr > 2 * kgreason.fit(family, model=Degree).evaluate().mrr
    write_report(reasoner, tmp_path / "report.html", top=2)
    assert "Minimal" in (tmp_path / "report.html").read_text("utf-8")


def test_own_settings_come_from_a_config_and_are_checked(family, quick, gated):
    config = quick | {"student": {"temperature": 2, "epochs": 1}}
    reasoner = kgreason.fit(family, model=Tempered, teacher=gated, config=config)
    assert reasoner.model.layer.temperature == 2
    for arguments, message in [
        ({"model": "g-rcbm", "config": config}, "unknown setting 'temperature'"),
        ({"model": Minimal, "options": {"widht": 3}}, "nearest: 'width'"),
        ({"model": Minimal, "options": {"width": "wide"}}, "'width' is wrong"),
        ({"model": Neighbours, "config": {"neighbours": {"start": "x"}}}, r"in \[neighbours\]"),
        ({"model": Minimal, "teacher": "complex"}, "Minimal takes no teacher"),
        ({"model": torch.nn.Linear}, "subclass of LinkPredictor or .*, not Linear"),
    ]:
        with pytest.raises(InputError, match=message):
            kgreason.fit(family, **arguments)


def test_a_built_in_model_takes_no_other_class_or_teacher(gated, reasoner, tmp_path):
    gated.save(tmp_path)
    assert kgreason.load(tmp_path, model=GatedConv, teacher=gated.teacher).name == "g-rcbm"
    for arguments in ({"layer": Tempered}, {"model": OwnLoss}, {"model": "i-dcr"}):
        with pytest.raises(InputError, match="this is a saved g-rcbm, not "):
            kgreason.load(tmp_path, **arguments)
    with pytest.raises(InputError, match=r"teacher was the complex .*not Narrow"):
        kgreason.load(tmp_path, teacher=Narrow)
    with pytest.raises(InputError, match="teacher was another complex"):
        kgreason.load(tmp_path, teacher=type(gated.teacher)(gated.graph, dim=16))


def test_an_own_teacher_survives_a_save_without_its_class(family, quick, tmp_path):
    fitted = kgreason.fit(family, model="g-rcbm", teacher=Narrow, config=quick, out=tmp_path)
    query = family.named(family.test_triples)[0][:2]
    with kgreason.editing(tmp_path) as without:
        for own in (without, without.with_graph(family)):
            with pytest.raises(InputError, match="pass the Narrow"):
                own.ask(*query, fallback=True)
        without.add(family.named(family.triples[:1]))
    for teacher in (Narrow, fitted.teacher):
        again = kgreason.load(tmp_path, teacher=teacher)
        assert again.ask(*query, top=30, fallback=True) == fitted.ask(*query, top=30, fallback=True)
    with pytest.raises(InputError, match="teacher was the Narrow"):
        kgreason.load(tmp_path, teacher=DistMult)


def test_an_adapter_with_other_weights_is_refused(family, quick, tmp_path):
    right, wrong = (
        PyGTeacher(PyGDistMult(family.num_entities, family.num_relations, 4), family) for _ in "ab"
    )
    kgreason.fit(family, model="c-rcbm", teacher=right, config=quick, out=tmp_path)
    assert kgreason.load(tmp_path, teacher=right).teacher.is_calibrated
    for teacher in (None, wrong):
        with pytest.raises(InputError, match="the PyGTeacher that it was fitted with"):
            kgreason.load(tmp_path, teacher=teacher)


def test_a_model_whose_keywords_are_unknown_is_not_saved(family, tmp_path):
    with pytest.raises(InputError, match=r"Minimal\.create"):
        kgreason.Reasoner(family, Minimal(family, scale=2)).save(tmp_path)
    kgreason.Reasoner(family, Minimal.create(family, scale=2)).save(tmp_path)
    assert kgreason.load(tmp_path, model=Minimal).model.scale == 2


def test_a_teacher_that_reads_facts_does_not_see_hidden_ones(family):
    teacher = Neighbours(family, start=1.0)
    head, rel, tail, hide = Queries.from_triples(
        family.triples, family.num_relations, evidence=True
    )
    assert (teacher.predict(head, rel, hide).gather(1, tail[:, None]) == 1).all()
    assert (teacher.probability(head, rel, tail, hide) < teacher.probability(head, rel, tail)).all()


def test_a_refit_does_not_put_the_default_in_the_place_of_a_class(family, tmp_path):
    kgreason.fit(family, model=Degree, out=tmp_path)
    with pytest.raises(InputError, match=r"fitted with Degree.*--model"):
        kgreason.fit(tmp_path, out=tmp_path)
    assert kgreason.load(tmp_path, model=Degree).name == "Degree"
    assert kgreason.fit(tmp_path, model=Degree, out=tmp_path).name == "Degree"


def test_a_folder_with_no_teacher_says_what_to_do(family, tmp_path):
    kgreason.fit(family, model="minerva", options={"epochs": 1, "epoch_size": 32}, out=tmp_path)
    with pytest.raises(InputError, match=r"has no teacher.*leave out --teacher"):
        kgreason.fit(family, teacher=tmp_path)


def test_a_teacher_with_no_section_does_not_get_its_students_options(family, quick):
    class Plain(Neighbours):
        section = Teacher.section

        @classmethod
        def defaults(cls, graph):
            return {"epochs": 1}

    arguments = {"max_rules": 3, "options": {"batch_size": 17}, "config": quick}
    student = kgreason.fit(family, model="g-rcbm", teacher=Plain, **arguments)
    assert len(student.rules()) == 3
    assert student.model.options.batch_size == 17 != student.teacher.options.batch_size
