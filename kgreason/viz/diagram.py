"""Proofs drawn in HTML, with no script, for notebooks and the report.

The browser lays the boxes out, so long names wrap and every writing system finds its font.
"""

from collections.abc import Mapping, Sequence
from html import escape

from kgreason.io.rules.syntax import record
from kgreason.logic import Atom, Proof, Step, Term, chain_between
from kgreason.viz.markup import atom_html, name_html, rule_html, span, visible

_MOST_LINKS_ACROSS = 3


def proof_html(proof: Proof, labels: Mapping[str, str], notes: Sequence[str] | None = None) -> str:
    """Each step as the facts that it rests on, spanned by an arrow for what they prove.

    Args:
        notes: sentences that take the place of the proof's own figures.
    """
    if not proof.children:
        return f'<div class="kg-proof">{_single(proof, labels)}</div>'
    below = "".join(
        f'<div class="kg-below"><div class="kg-why">Why {atom_html(child.atom, labels)}:</div>'
        f"{proof_html(child, labels, None if notes is None else ())}</div>"
        for child in proof.children
        if child.children
    )
    against = span("kg-warning", "EVIDENCE AGAINST" * (proof.score < 0))
    drawn = against + _step(proof, labels) + _caption(proof, labels, figures=notes is None)
    if notes:
        items = (f"<li>{escape(visible(note[0].upper() + note[1:]))}.</li>" for note in notes)
        drawn += f'<ul class="kg-notes">{"".join(items)}</ul>'
    elif proof.context is not None:
        other = atom_html(proof.context.children[0].atom, labels)
        points = f"{proof.context.score:+z.3f} points, as the graph has {other} already"
        drawn += f'<div class="kg-caption">{points}</div>'
    return f'<div class="kg-proof">{drawn}{below}</div>'


def _step(proof: Proof, labels: Mapping[str, str]) -> str:
    start, relation, end = proof.atom
    children = {child.atom: child for child in proof.children}
    steps = chain_between(start, end, [child.atom for child in proof.children])
    if steps is None:
        premises = "".join(_single(child, labels) for child in proof.children)
        return f'{_single(proof, labels)}<div class="kg-why">because</div>{premises}'
    walk = _node(start, labels)
    for step in steps:
        head, tail = (step.to, start) if step.inverted else (start, step.to)
        walk += _link(children[Atom(head, step.relation, tail)], step, labels)
        start = step.to
    return (
        f'<div class="kg-chain{" kg-across" * (len(steps) <= _MOST_LINKS_ACROSS)}">'
        f'<div class="kg-span"><span class="kg-label">{name_html(relation, labels)}</span></div>'
        f'<div class="kg-walk">{walk}</div></div>'
    )


def _single(proof: Proof, labels: Mapping[str, str]) -> str:
    head, relation, tail = proof.atom
    walk = _node(head, labels) + _link(proof, Step(relation, False, tail), labels)
    return f'<div class="kg-chain kg-across"><div class="kg-walk">{walk}</div></div>'


def _node(term: Term, labels: Mapping[str, str]) -> str:
    return f' <span class="kg-node">{name_html(term, labels)}</span> '


def _link(proof: Proof, step: Step, labels: Mapping[str, str]) -> str:
    """The arrow of `proof`, and the entity that it reaches."""
    kind = {"fact": "kg-fact", "assumed": "kg-assumed"}.get(proof.kind, "kg-proved")
    mark = f"ASSUMED, not a known fact ({proof.score:.2f})" if proof.kind == "assumed" else ""
    # The glyph is for screen readers, and for viewers that strip the styles.
    return (
        f'<span class="kg-link {kind}{" kg-back" * step.inverted}">'
        f'<span class="kg-label">{name_html(step.relation, labels)}</span> '
        f'<span class="kg-arrow">{"←" if step.inverted else "→"}</span>'
        f"{span('kg-mark', mark)}</span>{_node(step.to, labels)}"
    )


def _caption(proof: Proof, labels: Mapping[str, str], *, figures: bool) -> str:
    if proof.rule is None:
        caption = escape(f"By {proof.reason}")
    else:
        caption = f"Rule: {rule_html(proof.rule, labels)}"
    if figures:
        if proof.rule and (counts := record(proof.rule)):
            caption += " " + span("kg-clause", "· right in {:,} of {:,} cases".format(*counts))
        figure = f"{proof.score:+z.3f} points" if proof.adds_up else f"strength {proof.score:z.3f}"
        ways = proof.tally.groundings if proof.tally else proof.groundings or 1
        figure += " by an estimate" * proof.attribution + f", in {ways} ways" * (ways > 1)
        caption += " " + span("kg-clause", f"· {figure}")
    if proof.formula:
        caption += f"<br>Learned: <code>{escape(visible(proof.formula))}</code>"
    return f'<div class="kg-caption">{caption}</div>'
