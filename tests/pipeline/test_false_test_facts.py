"""The false rows of a test file are saved, and teach nothing."""

import torch

import kgreason
from kgreason.datasets import generate_family
from kgreason.pipeline.stored import StoredFacts


def test_changing_them_changes_nothing_that_is_learned(tmp_path):
    family = generate_family(40, generations=3)
    graph, truth = family.graph, set(family.graph.named(family.complete))
    true = [graph.named(x) for x in (graph.triples, graph.valid_triples, graph.test_triples)]
    false = [sorted({(t, r, h) for h, r, t in facts} - truth) for facts in true]
    # One is evidence, one is a false validation fact, and one has new names.
    others = [true[0][0], false[1][0], ("aaa", "aaa", "zzz"), *false[0][20:60]]

    def saved(name, test_false):
        (data := tmp_path / name).mkdir()
        denied = false[0][:20], false[1], test_false
        for split, yes, no in zip(("train", "valid", "test"), true, denied, strict=True):
            rows = [(*fact, "1") for fact in yes] + [(*fact, "-1") for fact in no]
            (data / f"{split}.txt").write_text("\n".join(map("\t".join, rows)))
        reasoner = kgreason.fit(data, model="complex", options={"epochs": 2})
        reasoner.save(data / "out")
        return StoredFacts.read(data / "out").graph, kgreason.load(data / "out")

    (first, one), (second, two) = saved("one", false[2]), saved("two", others)
    assert set(first.named(first.test_false_triples)) == set(false[2])
    assert set(second.named(second.test_false_triples)) == set(others[2:])
    for stored in (first, second):
        assert set(stored.named(stored.false_triples)) == {*false[0][:20], *false[1]}
    torch.testing.assert_close(one.model.state_dict(), two.model.state_dict(), rtol=0, atol=0)
    assert one.calibration == two.calibration
