"""Writing rules in our own form, in Datalog or in AnyBURL's form."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

from kgreason.errors import InputError
from kgreason.io.atomic import write_output, write_result
from kgreason.io.rules import anyburl, datalog
from kgreason.io.rules.syntax import with_prolog_variables
from kgreason.io.text import StrPath, excerpt
from kgreason.logic import Measures, Rule, Variable

logger = logging.getLogger(__name__)

RuleForm = Literal["prolog", "datalog", "anyburl"]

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
        lines += _commented(f"{weight}{with_prolog_variables(rule)}", rule, labels or {})
    return "\n".join(lines or ["% no rules"]) + "\n"


def write_rules(rules: Iterable[Rule], path: StrPath, *, form: RuleForm = "prolog") -> int:
    """Writes `rules` to `path`, and returns how many. A failure leaves an earlier file whole.

    Args:
        form: "prolog" is our own, and "datalog" is for an engine such as clingo. "anyburl" is the
            one that PyClause reads; the rules that it cannot hold are left out, with a warning.
    """
    content, written = _encoded(list(rules), form, {})
    write_output(path, content)
    return written


def export_rules(
    rules: Iterable[Rule],
    path: StrPath,
    labels: Mapping[str, str],
    note: str = "",
    *,
    form: RuleForm = "prolog",
    force: bool = False,
) -> int:
    """As `write_rules`, with comments if the form has them, and as careful as `write_result`."""
    rules = list(rules)
    content, written = _encoded(rules, form, labels)
    comment = None if form == "anyburl" else "% {}"
    if comment and note:
        content = f"% {note}\n".encode() + content
    if form == "prolog" and any(rule.distinct for rule in rules) and not rules[-1].distinct:
        content += b":- distinct_variables(true).\n"  # For a chain that is added below.
    write_result(path, content, comment=comment, force=force)
    return written


def _encoded(rules: list[Rule], form: RuleForm, labels: Mapping[str, str]) -> tuple[bytes, int]:
    if form == "prolog":
        return format_rules(rules, labels).encode(), len(rules)
    if form == "datalog":
        return _as_datalog(rules, labels).encode(), len(rules)
    if form != "anyburl":
        raise InputError(f"a rule file's form is 'prolog', 'datalog' or 'anyburl', not {form!r}")
    lines, left_out = [], defaultdict(list)
    for rule in rules:
        try:
            lines.append(anyburl.format_rule(rule) + "\n")
        except anyburl.Unwritable as cause:
            left_out[str(cause)].append(rule)
    for reason, lost in left_out.items():
        logger.warning(
            "AnyBURL's form cannot hold %d of %d rules, for %s, such as %s",
            *(len(lost), len(rules), reason, excerpt(str(lost[0]))),
        )
    if not lines:
        raise InputError("there is no rule that AnyBURL's form can hold")
    return "".join(lines).encode(), len(lines)


def _as_datalog(rules: list[Rule], labels: Mapping[str, str]) -> str:
    lines = [datalog.HEADER]
    for rule in rules:
        bound = {term for atom in rule.body for term in atom.terms}
        if not bound or any(isinstance(x, Variable) and x not in bound for x in rule.head.terms):
            shown = excerpt(str(rule.labelled(labels)))
            raise InputError(f"Datalog needs a body that binds the head: {shown}")
        lines += _commented(datalog.format_rule(rule), rule, labels)
    return "\n".join(lines) + "\n"


def _commented(text: str, rule: Rule, labels: Mapping[str, str]) -> list[str]:
    """The `text` of `rule`, with its labels in a line above and its measures behind."""
    shown = rule.labelled(labels)
    above = [] if shown == rule else [f"% {shown}"[:_LONGEST_COMMENT]]
    return [*above, text if rule.measures is None else f"{text}  % {_describe(rule.measures)}"]


def _describe(measures: Measures) -> str:
    shares = {
        "head coverage": measures.head_coverage,
        "confidence": measures.std_confidence,
        "PCA confidence": measures.pca_confidence,
    }
    known = (f"{name} {share:.3f}" for name, share in shares.items() if share is not None)
    return ", ".join([f"support {measures.support}", *known, *["sampled"] * measures.sampled])
