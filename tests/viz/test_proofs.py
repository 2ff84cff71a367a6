import itertools

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.logic import Atom, Proof
from kgreason.viz import draw_proof, to_explanation
from kgreason.viz.fonts import font_families
from tests.oracles import facts_of, rules_of

(RULE,) = rules_of("r(X,Y) :- r(X,A), r(A,Y).")
ODD = r"$\frac<b>$"


def step(head, tail, *children, kind="fact"):
    if children:
        return Proof(Atom(head, "r", tail), "rule", 0.5, RULE, children)
    return Proof(Atom(head, "r", tail), kind, 1.0)


PROOF = step(
    "a", ODD, step("a", "c", step("a", "b"), step("b", "c")), step("c", ODD, kind="assumed")
)


def test_every_step_has_a_box_of_its_own_inside_the_figure(tmp_path):
    figure = draw_proof(PROOF, tmp_path / "proof.svg")
    FigureCanvasAgg(figure).draw()
    texts = [text for text in figure.axes[0].texts if text.get_text()]
    shown = [text.get_text().split("\n")[0] for text in texts]
    assert sorted(shown) == sorted([str(s.atom) for s in PROOF.walk()] + [str(RULE)] * 2)
    assert sum("ASSUMED" in text.get_text() for text in texts) == 1
    boxes = [text.get_bbox_patch().get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert "<b>" not in (tmp_path / "proof.svg").read_text()


@pytest.mark.filterwarnings("ignore:Glyph")
def test_wide_and_long_names_fit_their_figure():
    wide, long = "山田太郎" * 8, "w" * 5000
    figure = draw_proof(step(wide, long, step(wide, "שרה"), step("שרה", long)))
    FigureCanvasAgg(figure).draw()
    boxes = [t.get_bbox_patch().get_window_extent() for t in figure.axes[0].texts if t.get_text()]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert figure.get_figheight() < 4


def test_a_font_is_added_only_for_characters_that_the_first_lacks():
    assert font_families("Zoë", "monospace") == ["monospace"]
    assert len(font_families("Zoë שרה", "monospace")) == 2


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_a_drawing_replaces_only_an_earlier_one_unless_forced(tmp_path, suffix):
    (file := tmp_path / f"proof.{suffix}").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        draw_proof(step("a", "b"), file)
    draw_proof(step("a", "b"), file, force=True)
    first = file.read_bytes()
    draw_proof(step("a", "c"), file)
    assert file.read_bytes() != first


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.png, \.svg, \.pdf"):
        draw_proof(PROOF, tmp_path / "proof.doc")


def test_an_explanation_masks_exactly_the_facts_of_the_proof():
    graph = KnowledgeGraph.from_triples(facts_of(f"a r b, b r c, b r a, z r {ODD}"))
    explanation = to_explanation(PROOF, graph)
    assert explanation.validate()
    assert graph.named(graph.triples[explanation.edge_mask > 0]) == facts_of("a r b, b r c")
    assert graph.named(explanation.assumed) == [("c", "r", ODD)]
    subgraph = explanation.get_explanation_subgraph()
    assert (subgraph.num_nodes, subgraph.num_edges) == (4, 2)
    with pytest.raises(InputError, match="another graph"):
        to_explanation(step("a", "c"), graph)
