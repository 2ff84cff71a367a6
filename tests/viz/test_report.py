import html
import math
import re

import pytest

import kgreason
from kgreason.cli import main
from kgreason.data import KnowledgeGraph
from kgreason.display import percent
from kgreason.errors import InputError
from kgreason.pipeline import Reasoner
from kgreason.training import Epoch
from kgreason.viz import write_report
from kgreason.viz.charts import training_charts
from tests.oracles import facts_of


def text_of(reasoner, folder, **options):
    write_report(reasoner, folder / "report.html", progress=False, **options)
    page = (folder / "report.html").read_text("utf-8")
    tags = r"<(script|style).*?</\1>|<[^>]*>"
    return " ".join(html.unescape(re.sub(tags, " ", page, flags=re.DOTALL)).split())


def test_the_page_has_the_reasoners_own_figures(reasoner, tmp_path):
    text, metrics = text_of(reasoner, tmp_path, top=3), reasoner.evaluate()
    assert f"{reasoner.evidence.num_edges} facts {reasoner.evidence.num_entities} entities" in text
    assert f"{metrics.mrr:.3f} average mark" in text
    assert metrics.protocol in text
    for name, own in metrics.by_relation.items():
        assert re.search(rf" {name} \d+ {own.queries} \S+ \S+ {own.mrr:.3f}", text)
    assert f"{100 * reasoner.reliability().error:.1f} percentage points" in text
    assert text.count("% likely ") == 3
    for found in reasoner.suggest(top=3, progress=False):
        assert f"{' '.join(found.fact)} {percent(found.probability)} likely" in text
    assert f"The first 20 of {len(reasoner.rules())}." in text
    assert text.count("Epoch Validation MRR") == 2


@pytest.mark.parametrize(
    ("model", "says"),
    [("sce", "By a path"), ("complex", "cannot give reasons"), ("i-dcr", "Learned: ")],
)
def test_each_kind_of_model_is_explained(model, says, family, quick, tmp_path):
    text = text_of(kgreason.fit(family, model=model, config=quick, progress=False), tmp_path, top=2)
    assert says in text
    assert ("Searching needs" in text) == (model == "i-dcr")


def test_a_tiny_graph_says_what_it_lacks(quick, tmp_path):
    graph = KnowledgeGraph.from_triples(facts_of("a r b, c s d"))
    text = text_of(kgreason.fit(graph, config=quick, progress=False), tmp_path)
    for note in ("no new fact", "not be measured", "not be checked", "No rule was found"):
        assert note in text


def test_without_calibration_suggestions_show_scores(reasoner, tmp_path):
    text = text_of(Reasoner(reasoner.graph, reasoner.model), tmp_path, top=2, budget=100)
    assert (len(re.findall(r" score \d", text)), text.count("% likely")) == (2, 0)
    assert "no record of its training" in text
    assert "only its most promising parts" in text


@pytest.mark.parametrize(
    "losses", [[0.0], [1.0, 1.0], [-3.0, -3.0], [2.0, math.nan, 1e-9], list(range(500))]
)
def test_curves_stay_inside_their_axes(losses):
    loss, mrr = training_charts([Epoch(value, 1.0) for value in losses])
    assert len(loss.line) == sum(map(math.isfinite, losses))
    for chart in (loss, mrr):
        assert all(chart.x.start <= x <= chart.x.end for x, _ in chart.line)
        assert all(chart.y.end <= y <= chart.y.start for _, y in chart.line)
        assert len(set(chart.y.ticks.values())) == len(chart.y.ticks) > 1
    assert [dot.x for dot in mrr.dots if dot.marked] == [mrr.line[-1][0]]


@pytest.mark.parametrize(
    ("name", "message"),
    [("mine.html", "not be overwritten"), (".", "a folder"), ("mine.html/a.html", "not a folder")],
)
def test_a_bad_destination_is_refused_before_the_search(
    name, message, reasoner, tmp_path, monkeypatch
):
    (tmp_path / "mine.html").write_text("<!doctype html>my notes")
    monkeypatch.delattr(Reasoner, "suggest")
    with pytest.raises(InputError, match=message):
        write_report(reasoner, tmp_path / name)
    assert (tmp_path / "mine.html").read_text() == "<!doctype html>my notes"


def test_the_command_writes_beside_the_model_and_replaces_its_report(reasoner, workspace, capsys):
    def status(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["report", *arguments])
        return stop.value.code

    reasoner.save("kin")
    for flags, title in (([], "kin"), (["--title", "Ours"], "Ours")):
        assert status("kin", "--top", "1", *flags) == 0
        assert f"<title>{title} ·" in (workspace / "kin/report.html").read_text("utf-8")
    assert kgreason.load("kin").name == "additive"
    assert status("no-such-model", "--out", "quick.toml") == 2
    assert "quick.toml: this is no kgreason report" in capsys.readouterr().err
