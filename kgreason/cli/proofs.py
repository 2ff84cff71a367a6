"""The reasons of a result as lines of text."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from kgreason.display import fact_text, percent

if TYPE_CHECKING:
    from kgreason.logic import Proof
    from kgreason.pipeline import Finding
    from kgreason.pipeline.results import Result


def reason_lines(result: "Result") -> list[str]:
    """Its reasons if it has any, and else its proofs with their arithmetic."""
    labels, lines = result.labels, []
    for reason in result.reasons:
        never_holds = reason.record and reason.record.cases and not reason.record.right
        opening = "against:" if reason.proof.score < 0 else "at best" if never_holds else "because"
        first, *rest = _steps(reason.proof, labels)
        lines += [f"{opening} {first}", *(f"  {line}" for line in (*rest, *reason.notes(labels)))]
    if not result.reasons:
        lines = [x for proof in result.proofs for x in str(proof.labelled(labels)).split("\n")]
        if remainder := getattr(result, "remainder", None):
            lines.append(f"{remainder:+.3f} from other rules")
    return lines


def finding_lines(finding: "Finding") -> list[str]:
    """Its reasons, its objections and its rival."""
    lines, labels = reason_lines(finding), finding.labels
    if error := getattr(finding, "error", None):
        lines.append(f"cannot be judged: {error}")
    lines += [f"against: {sentence}" for sentence in finding.against]
    if rival := getattr(finding, "rival", None):
        fact = fact_text(rival.fact, labels)
        lines.append(f"could take its place: {fact} ({percent(rival.probability)})")
        lines += [f"  {line}" for line in reason_lines(rival)]
    return lines


def premises(proof: Mapping[str, Any] | None, labels: Mapping[str, str]) -> str:
    """Those of a proof in JSON."""
    children = proof["children"] if proof else ()
    return " and ".join(fact_text(child["atom"], labels) for child in children)


def _steps(proof: "Proof", labels: Mapping[str, str]) -> Iterator[str]:
    """Its premises, and then those of any premise that is not a fact."""
    from kgreason.logic import chain_between

    premises = [child.atom.labelled(labels) for child in proof.children]
    start, _, end = proof.atom.labelled(labels)
    if steps := chain_between(start, end, premises):
        arrows = (f"←{r}─ {to}" if back else f"─{r}→ {to}" for r, back, to in steps)
        yield " ".join([str(start), *arrows])
    else:
        yield " and ".join(fact_text(atom, {}) for atom in premises)
    if proof.rule is not None and (not steps or proof.rule.constants):
        yield f"by the rule {proof.rule.labelled(labels)}"
    for child in proof.children:
        fact = fact_text(child.atom, labels)
        if child.kind == "assumed":
            yield f"ASSUMED: {fact} is no known fact; only the teacher believes it"
        elif child.children:
            first, *rest = _steps(child, labels)
            yield from (f"{fact} is no known fact, but follows from {first}", *rest)
