import pytest
import torch

import kgreason
from kgreason.errors import InputError
from kgreason.logic import check_proof
from kgreason.models.kge import ConvE
from kgreason.models.walker import VARIANTS


def with_walker(quick, **settings):
    return quick | {"walker": quick["walker"] | settings}


@pytest.fixture(scope="module")
def teacher(family, quick):
    return kgreason.fit(family, model="conve", config=quick)


@pytest.mark.parametrize("model", VARIANTS)
def test_each_variant_is_saved_whole(model, family, teacher, quick, tmp_path):
    config = with_walker(quick, epochs=1, epoch_size=256)
    reasoner = kgreason.fit(family, model=model, teacher=teacher, config=config)
    reasoner.save(tmp_path)
    loaded = kgreason.load(tmp_path)
    assert (loaded.name, loaded.evaluate()) == (model, reasoner.evaluate())
    query = family.named(family.test_triples)[0][:2]
    answers = loaded.ask(*query, proofs=2)
    assert answers
    assert answers == reasoner.ask(*query, proofs=2)
    for proof in (proof for answer in answers for proof in answer.proofs):
        check_proof(proof, set(family.named(family.triples)))
        assert (proof.kind, proof.consistency is not None) == ("path", model.startswith("sce"))


def test_the_default_teacher_is_conve_and_minerva_has_none(family, quick, tmp_path):
    assert isinstance(kgreason.fit(family, model="multi-hop", config=quick).teacher, ConvE)
    kgreason.fit(family, model="minerva", config=quick).save(tmp_path)
    assert kgreason.load(tmp_path).teacher is None
    with pytest.raises(InputError, match="no teacher to fall back on"):
        kgreason.load(tmp_path).ask(*family.named(family.test_triples)[0][:2], fallback=True)
    with pytest.raises(InputError, match="saved without its teacher"):
        kgreason.fit(family, teacher=tmp_path)


def test_a_saved_walker_lends_its_teacher(family, teacher, quick, tmp_path):
    kgreason.fit(family, model="sce", teacher=teacher, config=quick).save(tmp_path)
    student = kgreason.fit(family, teacher=tmp_path, config=quick)
    assert torch.equal(student.teacher.entity, teacher.model.entity)


@pytest.mark.parametrize("vectors", ["teacher", "transe"])
def test_the_vectors_of_consistency_stay_frozen_and_are_saved(
    vectors, family, teacher, quick, tmp_path
):
    config = with_walker(quick, vectors=vectors)
    kgreason.fit(family, model="sce", teacher=teacher, config=config).save(tmp_path)
    source = teacher if vectors == "teacher" else kgreason.fit(family, model="transe", config=quick)
    assert torch.equal(kgreason.load(tmp_path).model.consistency.relation, source.model.relation)


def test_one_seed_gives_one_walker(family, teacher, quick):
    first, second, other = (
        kgreason.fit(family, model="sce", teacher=teacher, config=quick, seed=seed).model.policy
        for seed in (1, 1, 2)
    )
    assert torch.equal(first.entity, second.entity)
    assert not torch.equal(first.entity, other.entity)


def test_a_reward_of_ones_own_decides_what_is_learned(family, quick):
    friend = family.relation_ids()["friend"]

    def befriends(paths, answer):
        return (paths.relations[:, 0] == friend).float()

    config = with_walker(quick, epochs=1, learning_rate=0.03, batch_size=16)
    reasoner = kgreason.fit(family, model="minerva", reward=befriends, config=config)
    heads = {head for head, relation, _ in family.named(family.triples) if relation == "friend"}
    steps = [reasoner.ask(head, "aunt")[0].proofs[0].children[0].atom for head in sorted(heads)]
    assert sum(step.relation == "friend" for step in steps) > 0.9 * len(steps)


def test_a_benchmark_gets_its_settings_below_the_variants_and_the_users(benchmark_graph, quick):
    config = with_walker(quick, epochs=1, epoch_size=8, beam=1, entropy=0.5)
    options = kgreason.fit("umls", model="minerva", config=config).model.options
    assert (options.beta, options.action_dropout, options.entropy) == (0.7, 0, 0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "sce", "rules": "mined"}, "takes no rules"),
        ({"reward": print}, "only a walker"),
        ({"model": "sce", "config": {"walker": {"beta": 2}}}, r"in \[walker\], .*'beta'"),
    ],
)
def test_a_wrong_argument_is_named(family, arguments, message):
    with pytest.raises(InputError, match=message):
        kgreason.fit(family, **arguments)
