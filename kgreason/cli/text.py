"""Results as plain text. Names never pass through markup, and control codes are escaped."""

from collections.abc import Sequence
from textwrap import indent
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kgreason.evaluation import Metrics
    from kgreason.io import NamedQuery
    from kgreason.logic import Rule
    from kgreason.pipeline import Answer


def inert(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> str:
    """Columns under `header`; `align` has a `<` or a `>` for each."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join(map("{:{}{}}".format, row, align, widths)).rstrip() for row in (header, *rows)
    )


def format_metrics(metrics: "Metrics") -> str:
    figures = metrics.figures()
    header = [name.upper() if name == "mrr" else name.capitalize() for name in figures]
    row = [f"{value:.4f}" for value in figures.values()]
    body = table([*header, "Queries"], [[*row, str(metrics.queries)]], ">" * (len(row) + 1))
    return f"{body}\n({metrics.protocol})"


def format_answers(query: "NamedQuery", answers: Sequence["Answer"], if_none: str) -> str:
    head, relation, tail = ("?" if name is None else inert(name) for name in query)
    lines = [f"{relation}({head}, {tail})"]
    for place, answer in enumerate(answers, start=1):
        note = f"score {answer.score:.4f}"
        if answer.fallback:
            note = f"NO PROOF: the teacher's guess, with probability {answer.score + 1:.4f}"
        lines.append(f"{place:>3}. {inert(answer.entity)}  {note}")
        lines += [indent(str(proof), " " * 5) for proof in answer.proofs]
    return "\n".join(lines if answers else [*lines, f"     {inert(if_none)}"])


def format_rules(rules: Sequence[tuple["Rule", dict[str, float]]]) -> str:
    learned = list(rules[0][1]) if rules else []
    rows = []
    for rule, figures in rules:
        counted = [""] * 4
        if measures := rule.measures:
            shares = measures.head_coverage, measures.std_confidence, measures.pca_confidence
            counted = [
                "~" * measures.sampled + str(measures.support),
                *(f"{s:.3f}" for s in shares),
            ]
        weight = "" if rule.weight is None else f"{rule.weight:.3f}"
        rows.append([*(f"{value:.3f}" for value in figures.values()), weight, *counted, str(rule)])
    header = [*learned, "weight", "support", "coverage", "std conf", "PCA conf", "rule"]
    return table(header, rows, ">" * (len(header) - 1) + "<")
