"""Writing rules in our own form."""

import os
from collections.abc import Iterable
from pathlib import Path

from kgreason.errors import InputError
from kgreason.io.atomic import check_writable, write_output
from kgreason.io.rules.reader import read_rules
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
    write_output(path, format_rules(rules).encode())


def check_rule_destination(path: StrPath) -> None:
    """Raises `InputError` if `path` cannot be written, or is a file of anything but rules."""
    if os.path.isdir(path):
        raise InputError(f"{path}: this is a folder; name a file for the rules")
    if not os.path.exists(path):
        check_writable(Path(path).parent, path)
    elif os.path.isfile(path) and os.path.getsize(path):
        try:
            rules = read_rules(path)
        except InputError:
            rules = None
        # A file of Prolog facts reads as rules with no body.
        if rules is None or (rules and not any(rule.body for rule in rules)):
            raise InputError(f"{path}: this is no rule file, so it will not be overwritten")


def _describe(measures: Measures) -> str:
    return (
        f"support {measures.support}, head coverage {measures.head_coverage:.3f}, "
        f"confidence {measures.std_confidence:.3f}, PCA confidence {measures.pca_confidence:.3f}"
        + (", sampled" if measures.sampled else "")
    )
