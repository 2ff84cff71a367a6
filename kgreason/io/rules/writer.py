"""Writing rules in our own form."""

import os
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from kgreason.errors import InputError
from kgreason.io.rules.syntax import with_prolog_variables
from kgreason.io.text import StrPath
from kgreason.logic import Measures, Rule


def format_rules(rules: Iterable[Rule]) -> str:
    """One rule a line, as `read_rules` reads them back. Measures go in a comment, for people."""
    lines = []
    distinct = False
    for rule in rules:
        if rule.distinct != distinct:
            distinct = rule.distinct
            lines.append(f":- distinct_variables({'true' if distinct else 'false'}).")
        weight = "" if rule.weight is None else f"{float(rule.weight)} :: "
        comment = "" if rule.measures is None else f"  % {_describe(rule.measures)}"
        lines.append(f"{weight}{with_prolog_variables(rule)}{comment}")
    return "\n".join(lines or ["% no rules"]) + "\n"


def write_rules(rules: Iterable[Rule], path: StrPath) -> None:
    """Writes `format_rules(rules)` to `path`. A failure leaves an earlier file whole."""
    data = format_rules(rules).encode()
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe must not be replaced.
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _describe(measures: Measures) -> str:
    return (
        f"support {measures.support}, head coverage {measures.head_coverage:.3f}, "
        f"confidence {measures.std_confidence:.3f}, PCA confidence {measures.pca_confidence:.3f}"
        + (", sampled" if measures.sampled else "")
    )
