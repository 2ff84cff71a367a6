"""Results as plain text. Names never pass through markup, and control codes are escaped."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kgreason.cli.proofs import finding_lines, premises, reason_lines
from kgreason.display import percent

if TYPE_CHECKING:
    from kgreason.evaluation import Metrics
    from kgreason.io import NamedQuery
    from kgreason.logic import Rule
    from kgreason.pipeline import Answer, Change, Finding

_FAITHFULNESS = {
    "mrr": "MRR on this sample",
    "deleted": "MRR without the facts of the shown proofs",
    "deleted_random": "  without as many random facts",
    "kept": "MRR with only the facts of the shown proofs",
    "kept_random": "  with as many random facts",
    "gates_alone": "MRR with the gates alone",
    "renamed": "MRR with every entity renamed",
    "valid": "Proofs that are valid",
    "replayed": "Proofs whose score can be replayed",
    "precision": "Held-out precision of the first proofs' rules",
    "planted": "First proofs of right answers that follow planted rules",
    "share": "Share of a right answer's points in its shown proofs, median",
    "size": "Proofs that make up 90% of a score, median",
}


def inert(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    if text.isprintable():
        return text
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


def format_faithfulness(figures: dict[str, float]) -> str:
    rows = [
        [label, format(figures[name], "g" if name == "size" else ".4f")]
        for name, label in _FAITHFULNESS.items()
        if name in figures
    ]
    return "\n" + table(
        [f"Faithfulness, on {figures['queries']} queries in both directions", ""], rows, "<>"
    )


def format_answers(query: "NamedQuery", answers: Sequence["Answer"], if_none: str) -> str:
    head, relation, tail = ("?" if name is None else inert(name) for name in query)
    lines = [f"{relation}({head}, {tail})"]
    for place, answer in enumerate(answers, start=1):
        note = "NO PROOF: a guess" if answer.fallback else f"score {answer.score:z.4f}"
        note = "a known fact" if answer.known else note
        if answer.probability is not None:
            note = f"probability {percent(answer.probability)}, {note}"
        lines.append(f"{place:>3}. {inert(answer.label)}  {note}")
        lines += [] if answer.known else _indented(reason_lines(answer), 5)
    return "\n".join(lines if answers else [*lines, f"     {inert(if_none)}"])


def format_findings(found: Sequence["Finding"]) -> str:
    """A table of facts, with what speaks for and against each below its row."""
    if not found:
        return ""
    rows = [
        [str(place), percent(one.probability), *map(inert, one.shown), _verdict(one)]
        for place, one in enumerate(found, start=1)
    ]
    header = ["#", "probability", "head", "relation", "tail", ""]
    lines = (printed := table(header, rows, ">><<<<").split("\n"))[:1]
    for row, finding in zip(printed[1:], found, strict=True):
        lines += [row, *_indented(finding_lines(finding), 6)]
    return "\n".join(lines)


def change_rows(changes: Sequence["Change"]) -> tuple[list[str], list[list[Any]]]:
    fields = ["action", "source", "by", "time", "probability"]
    rows = [[*x.fact, *map(vars(x).get, fields), premises(x.proof, {})] for x in changes]
    return ["head", "relation", "tail", *fields, "proof"], rows


def format_changes(changes: Sequence["Change"], labels: Mapping[str, str]) -> str:
    rows = [
        [*(labels.get(name, name) for name in x.fact), x.action, x.source, x.by, x.time]
        for x in changes
    ]
    header = ["head", "relation", "tail", "action", "source", "by", "time"]
    printed = table(header, [[inert(x or "") for x in row] for row in rows], "<" * 7).split("\n")
    lines = printed[:1]
    for row, change in zip(printed[1:], changes, strict=True):
        chance = f"{percent(change.probability)} likely, " * (change.probability is not None)
        why = [f"{chance}because {premises(change.proof, labels)}"] if change.proof else []
        lines += [row, *_indented(why, 6)]
    return "\n".join(lines) if changes else "nothing is on record"


def format_rules(rules: Sequence[tuple["Rule", dict[str, float]]]) -> str:
    learned = list(rules[0][1]) if rules else []
    rows = []
    for rule, figures in rules:
        counted = [""] * 4
        if measures := rule.measures:
            shares = measures.head_coverage, measures.std_confidence, measures.pca_confidence
            counted = [
                "~" * measures.sampled + str(measures.support),
                *("" if s is None else f"{s:.3f}" for s in shares),
            ]
        weight = "" if rule.weight is None else f"{rule.weight:.3f}"
        rows.append([*(f"{value:z.3f}" for value in figures.values()), weight, *counted, str(rule)])
    header = [*learned, "weight", "support", "coverage", "std conf", "PCA conf", "rule"]
    used = [i for i in range(len(header)) if not rows or any(row[i] for row in rows)]
    header, *rows = ([row[i] for i in used] for row in (header, *rows))
    return table(header, rows, ">" * (len(header) - 1) + "<")


def _verdict(finding: "Finding") -> str:
    if getattr(finding, "known", False):
        return "a known fact"
    words = {True: "plausible", False: "implausible", None: ""}
    return words[getattr(finding, "plausible", None)]


def _indented(lines: Sequence[str], width: int) -> list[str]:
    return [" " * width + inert(line) for line in lines]
