"""Results as plain text. Names never pass through markup, and control codes are escaped."""

from collections.abc import Sequence
from textwrap import indent
from typing import TYPE_CHECKING, Any

from kgreason.display import percent

if TYPE_CHECKING:
    from kgreason.evaluation import Metrics
    from kgreason.io import NamedQuery
    from kgreason.logic import Rule
    from kgreason.pipeline import Answer, Finding

SUGGESTION_COLUMNS = ["probability", "score", "proof"]
SUSPECT_COLUMNS = ["doubt", "probability", "proof", "rival", "rival probability", "rival proof"]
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
    "size": "Proofs that make up 90% of a score, median",
}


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
        chance = (
            "" if answer.probability is None else f"probability {percent(answer.probability)}, "
        )
        note = "a known fact" if answer.known else chance + note
        lines.append(f"{place:>3}. {inert(answer.label)}  {note}")
        lines += [indent(str(proof.labelled(answer.labels)), " " * 5) for proof in answer.proofs]
        if answer.remainder:
            lines.append(f"     {answer.remainder:+.3f} from other rules")
    return "\n".join(lines if answers else [*lines, f"     {inert(if_none)}"])


def format_findings(found: Sequence["Finding"]) -> str:
    """A table of facts, with each one's proofs below its row."""
    if not found:
        return ""
    doubt = ["doubt"] * hasattr(found[0], "doubt")
    rows = [
        [
            str(place),
            *(f"{getattr(one, name):.2f}" for name in doubt),
            percent(one.probability),
            *map(inert, one.shown),
        ]
        for place, one in enumerate(found, start=1)
    ]
    header = ["#", *doubt, "probability", "head", "relation", "tail"]
    lines = (printed := table(header, rows, ">" * (len(header) - 3) + "<<<").split("\n"))[:1]
    for row, finding in zip(printed[1:], found, strict=True):
        lines += [row, *_proof_lines(finding)]
        if rival := getattr(finding, "rival", None):
            fact = inert(_plain(rival.shown))
            lines += [f"      likelier: {fact} {percent(rival.probability)}", *_proof_lines(rival)]
    return "\n".join(lines)


def finding_rows(
    found: Sequence["Finding"], columns: list[str]
) -> tuple[list[str], list[list[str | float]]]:
    """A header, and a row for each fact: its names, its labels if there are any, and `columns`."""
    parts = ["head", "relation", "tail"]
    labelled = any(finding.shown != finding.fact for finding in found)
    rows = []
    for finding in found:
        cells: dict[str, Any] = finding.to_json() | {"proof": _proof_cell(finding), "rival": None}
        if rival := getattr(finding, "rival", None):
            cells["rival"] = _plain(rival.shown)
            cells |= {"rival probability": rival.probability, "rival proof": _proof_cell(rival)}
        own = ("" if cells.get(name) is None else cells[name] for name in columns)
        rows.append([*finding.fact, *finding.shown * labelled, *own])
    return [*parts, *[f"{part} label" for part in parts] * labelled, *columns], rows


def _plain(fact: Sequence[object]) -> str:
    return "{1}({0}, {2})".format(*fact)


def _proof_lines(finding: "Finding") -> list[str]:
    return [indent(str(proof.labelled(finding.labels)), " " * 6) for proof in finding.proofs]


def _proof_cell(finding: "Finding") -> str:
    """The facts that each proof rests on."""
    leaves = (
        [step for step in proof.labelled(finding.labels).walk() if not step.children]
        for proof in finding.proofs
    )
    return " | ".join(
        " and ".join("ASSUMED " * (leaf.kind == "assumed") + _plain(leaf.atom) for leaf in one)
        for one in leaves
    )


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
