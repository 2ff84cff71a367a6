"""Writing rules in our own form."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress

from kgreason.errors import InputError
from kgreason.io.atomic import check_output, write_output
from kgreason.io.rules.syntax import with_prolog_variables
from kgreason.io.text import StrPath
from kgreason.logic import Measures, Rule

_LONGEST_COMMENT = 1_000


def format_rules(rules: Iterable[Rule], labels: Mapping[str, str] | None = None) -> str:
    """One rule a line, as `read_rules` reads them back. Labels and measures are comments."""
    lines = []
    distinct = False
    for rule in rules:
        if rule.distinct != distinct:
            distinct = rule.distinct
            lines.append(f":- distinct_variables({'true' if distinct else 'false'}).")
        weight = "" if rule.weight is None else f"{float(rule.weight)} :: "
        comment = "" if rule.measures is None else f"  % {_describe(rule.measures)}"
        if (shown := rule.labelled(labels or {})) != rule:
            lines.append(f"% {shown}"[:_LONGEST_COMMENT])
        lines.append(f"{weight}{with_prolog_variables(rule)}{comment}")
    return "\n".join(lines or ["% no rules"]) + "\n"


def write_rules(rules: Iterable[Rule], path: StrPath) -> None:
    """Writes `format_rules(rules)` to `path`. A failure leaves an earlier file whole."""
    write_output(path, format_rules(rules).encode())


def export_rules(
    rules: Iterable[Rule], path: StrPath, labels: Mapping[str, str], note: str = ""
) -> None:
    """As `write_rules`, but the only file that it replaces is an unchanged one of its own."""
    check_rule_destination(path)
    rules = list(rules)
    text = f"% {note}\n" * bool(note) + format_rules(rules, labels)
    if any(rule.distinct for rule in rules) and not rules[-1].distinct:
        text += ":- distinct_variables(true).\n"  # For a chain that is added below.
    content = text.encode()
    write_output(path, _seal(content) + content)


def check_rule_destination(path: StrPath) -> None:
    """Raises `InputError` unless `export_rules` may write to `path`."""
    if check_output(path, " for the rules"):
        with suppress(OSError), open(path, "rb") as file:
            if (seal := file.readline(200)).startswith(b"%") and seal == _seal(file.read()):
                return
        raise InputError(
            f"{path}: kgreason did not write this as it is, so it will not be overwritten"
        )


def _seal(content: bytes) -> bytes:
    digest = hashlib.sha256(content).hexdigest()[:16]
    return f"% Written by kgreason, which may replace it until it is edited ({digest}).\n".encode()


def _describe(measures: Measures) -> str:
    return (
        f"support {measures.support}, head coverage {measures.head_coverage:.3f}, "
        f"confidence {measures.std_confidence:.3f}, PCA confidence {measures.pca_confidence:.3f}"
        + (", sampled" if measures.sampled else "")
    )
