"""One offline HTML page about a reasoner, for a reader who knows the data but not the field."""

import hashlib
import logging
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from kgreason.defaults import SUGGESTION_BUDGET
from kgreason.display import percent
from kgreason.errors import InputError
from kgreason.evaluation import Metrics
from kgreason.io.atomic import check_output, write_output
from kgreason.io.text import StrPath
from kgreason.models.additive import AdditiveStudent
from kgreason.models.students import Student
from kgreason.models.walker import Walker
from kgreason.nn import GatedConv
from kgreason.pipeline import Reasoner
from kgreason.viz import markup
from kgreason.viz.cards import asset, card_html
from kgreason.viz.charts import reliability_chart, training_charts
from kgreason.viz.rule_table import PAGE_SIZE, RuleTable

logger = logging.getLogger(__name__)

_SIGNATURE = b"<!doctype html><!-- kgreason report -->"

_Figure = TypeVar("_Figure")


class _Relation(NamedTuple):
    name: str
    facts: int
    metrics: Metrics | None


def write_report(
    reasoner: Reasoner,
    path: StrPath,
    *,
    title: str | None = None,
    top: int = 20,
    budget: int = SUGGESTION_BUDGET,
    progress: bool = True,
) -> None:
    """Writes the suggestions, metrics, calibration, rules and training of `reasoner` as one page.

    It replaces an earlier report at `path`, and refuses any other file.

    Args:
        title: the page's heading.
        top: how many suggestions to draw.
        budget: the most queries to ask for them, as in `Reasoner.suggest`.
    """
    check_report_destination(path)
    suggestions = reasoner.suggest(top=top, budget=budget, progress=progress)
    graph = reasoner.evidence
    page = _render(
        reasoner,
        title=markup.displayed(title or "Knowledge graph report"),
        suggestions=[Markup(card_html(suggestion)) for suggestion in suggestions],
        has_assumed=any(
            step.kind == "assumed" for s in suggestions for p in s.proofs for step in p.walk()
        ),
        searched_all=graph.num_entities * graph.num_relations <= budget,
        **_contents(reasoner),
    )
    check_report_destination(path)  # The search may have taken minutes.
    write_output(path, _SIGNATURE + b"\n" + page.encode())


def check_report_destination(path: StrPath) -> None:
    """Raises `InputError` unless `write_report` may write to `path`."""
    if check_output(path, ", such as report.html") and not _is_report(path):
        raise InputError(f"{path}: this is no kgreason report, so it will not be overwritten")


def _is_report(path: StrPath) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE
    return False


def _contents(reasoner: Reasoner) -> dict[str, Any]:
    graph, model = reasoner.evidence, reasoner.model
    metrics = _if_measurable("metrics", reasoner.evaluate)
    reliability = _if_measurable("calibration", reasoner.reliability)
    by_relation = metrics.by_relation if metrics else {}
    counts = graph.edge_type.bincount(minlength=graph.num_relations).tolist()
    facts = dict.fromkeys(by_relation, 0) | dict(zip(graph.relation_names, counts, strict=True))
    relations = [_Relation(name, count, by_relation.get(name)) for name, count in facts.items()]
    histories = {"model": reasoner.history, "teacher": reasoner.teacher_history}
    is_student = isinstance(model, AdditiveStudent | Student)
    return {
        "graph": graph,
        "split": reasoner.trained_on,
        "has_test": len(reasoner.graph.test_triples) > 0,
        "model": reasoner.name,
        "kind": "student" if is_student else "walker" if isinstance(model, Walker) else "embedding",
        "adds_up": isinstance(model, AdditiveStudent),
        "reads_embeddings": isinstance(model, Student) and not isinstance(model.layer, GatedConv),
        "metrics": metrics,
        "relations": sorted(relations, key=lambda relation: -relation.facts),
        "reliability": reliability,
        "reliability_chart": reliability and reliability_chart(reliability),
        "rules": RuleTable(reasoner.rules() if is_student else [], reasoner.labels),
        "page_size": PAGE_SIZE,
        "curves": {name: training_charts(epochs) for name, epochs in histories.items() if epochs},
    }


def _if_measurable(name: str, measure: Callable[[], _Figure]) -> _Figure | None:
    """A small graph may have no facts to measure on, and still gets the rest of its report."""
    try:
        return measure()
    except InputError as error:
        logger.warning("the report has no %s: %s", name, error)
        return None


def _render(reasoner: Reasoner, **contents: Any) -> str:
    style, script = asset("diagram.css") + asset("report.css"), asset("rules.js")
    pages = Environment(
        loader=PackageLoader("kgreason.viz"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters.update(
        name=lambda name: Markup(markup.name_html(name, reasoner.labels)),
        rule=lambda rule: Markup(markup.rule_html(rule, reasoner.labels)),
        percent=percent,
        share=lambda share: percent(share) if share else "0%",
        number=lambda value, digits=0: f"{value:,.{digits}f}",
        digest=lambda text: "sha256-" + b64encode(hashlib.sha256(text.encode()).digest()).decode(),
    )
    template = pages.get_template("report.html")
    return template.render(style=Markup(style), script=Markup(script), **contents)
