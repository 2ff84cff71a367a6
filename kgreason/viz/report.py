"""One offline HTML page about a reasoner, for a reader who knows the data but not the field."""

import hashlib
import logging
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from kgreason.defaults import SUGGESTION_BUDGET
from kgreason.display import percent
from kgreason.errors import InputError
from kgreason.evaluation import Metrics
from kgreason.io.atomic import check_result, write_result
from kgreason.io.columns import ROLES
from kgreason.io.export import format_csv
from kgreason.io.sheets import for_review
from kgreason.io.text import StrPath
from kgreason.pipeline import Reasoner, Suggestion
from kgreason.viz import markup
from kgreason.viz.cards import asset, card_html
from kgreason.viz.charts import reliability_chart, training_charts
from kgreason.viz.rule_table import PAGE_SIZE, RuleTable

logger = logging.getLogger(__name__)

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
    arithmetic: bool = False,
    progress: bool = True,
    force: bool = False,
) -> None:
    """Writes the suggestions, metrics, calibration, rules and training of `reasoner` as one page.

    Args:
        title: the page's heading.
        top: how many suggestions to draw.
        budget: the most queries to ask for them, as in `Reasoner.suggest`.
        arithmetic: show each proof's own figures, in place of its reason.
        force: replace any file at `path`, and not only an unchanged one that kgreason wrote.
    """
    check_result(path, force=force)
    suggestions = reasoner.suggest(
        top=top, reasons=not arithmetic, budget=budget, progress=progress
    )
    page = _render(
        reasoner,
        title=markup.displayed(title or "Knowledge graph report"),
        searched_all=reasoner.evidence.num_entities * reasoner.evidence.num_relations <= budget,
        **_suggested(suggestions),
        arithmetic=arithmetic,
        **_contents(reasoner),
    )
    write_result(path, page.encode(), comment="<!-- {} -->", force=force)


def _suggested(suggestions: Sequence[Suggestion]) -> dict[str, Any]:
    header, rows = for_review(list(ROLES), [list(suggestion.fact) for suggestion in suggestions])
    return {
        "suggestions": suggestions,
        "steps": [step for s in suggestions for proof in s.proofs for step in proof.walk()],
        "sheet": {
            "header": format_csv(header, []),
            "rows": [format_csv(row[:-1], []).removesuffix("\n") for row in rows],
            "searchable": [markup.visible(" ".join(s.fact + s.shown)) for s in suggestions],
        },
    }


def _contents(reasoner: Reasoner) -> dict[str, Any]:
    graph, model = reasoner.evidence, reasoner.model
    metrics = _if_measurable("metrics", reasoner.evaluate)
    reliability = _if_measurable("calibration", reasoner.reliability)
    by_relation = metrics.by_relation if metrics else {}
    counts = graph.edge_type.bincount(minlength=graph.num_relations).tolist()
    facts = dict.fromkeys(by_relation, 0) | dict(zip(graph.relation_names, counts, strict=True))
    relations = [_Relation(name, count, by_relation.get(name)) for name, count in facts.items()]
    histories = {"The model": reasoner.history}
    if model.learns_from_teacher:
        histories["Its teacher, which was trained first to guide it"] = reasoner.teacher_history
    rules = None
    with suppress(InputError):  # The model does not reason by rules.
        rules = RuleTable(reasoner.rules(), reasoner.labels)
    return {
        "graph": graph,
        "split": reasoner.trained_on,
        "has_test": len(reasoner.graph.test_triples) > 0,
        "model": model,
        "model_name": reasoner.name,
        "metrics": metrics,
        "relations": sorted(relations, key=lambda relation: -relation.facts),
        "reliability": reliability,
        "reliability_chart": reliability and reliability_chart(reliability),
        "rules": rules,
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
    style, script = asset("diagram.css") + asset("report.css"), asset("report.js")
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
        card=lambda *parts: Markup(card_html(*parts)),
        percent=percent,
        share=lambda share: percent(share) if share else "0%",
        number=lambda value, digits=0: f"{value:z,.{digits}f}",
        digest=lambda text: "sha256-" + b64encode(hashlib.sha256(text.encode()).digest()).decode(),
    )
    template = pages.get_template("report.html")
    return template.render(style=Markup(style), script=Markup(script), **contents)
