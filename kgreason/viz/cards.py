"""Answers and findings as cards: a claim above its proofs."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from itertools import count

from kgreason.display import percent
from kgreason.logic import Atom, Proof
from kgreason.pipeline import Answer, Claim, Finding, Suggestion, Suspect
from kgreason.viz.diagram import proof_html
from kgreason.viz.markup import atom_html, name_html, span, visible

_MOST_DRAWN = 50


def asset(name: str) -> str:
    return (files("kgreason.viz") / "templates" / name).read_text("utf-8")


def notebook_html(result: Proof | Answer | Finding | Sequence[Answer | Finding]) -> str:
    """A result, or the start of a list of them, with its styles."""
    if isinstance(result, Proof):
        html = proof_html(result, {})
    elif isinstance(result, Sequence):
        cards = "".join(map(card_html, result[:_MOST_DRAWN], count(1))) or "Nothing was found."
        rest = f"… and {len(result) - _MOST_DRAWN:,} more." * (len(result) > _MOST_DRAWN)
        html = f'<div class="kg-list">{cards}</div>{rest}'
    else:
        html = card_html(result)
    # The two classes keep MathJax 2 and 3 from reading `$…$` in a name as a formula.
    classes = "kg tex2jax_ignore mathjax_ignore"
    return f'<style>{asset("diagram.css")}</style><div class="{classes}">{html}</div>'


def card_html(result: Answer | Finding, place: int = 0, note: str = "", footer: str = "") -> str:
    """`place` is its number in a list, `note` is text beside the claim, and `footer` is HTML."""
    labels, warning, chance = result.labels, "", escape(percent(result.probability))
    if isinstance(result, Answer):
        title = name_html(result.entity, labels)
        note = "" if result.fallback else f"score {result.score:z.4f}"
        warning = "NO PROOF: a guess" * result.fallback
        if (remainder := round(result.remainder or 0, 3)) and not result.reasons:
            footer = f"{remainder:+.3f} points from other rules"
    else:
        title = atom_html(Atom(*result.fact), labels)
        against = (
            f'<div class="kg-why">Against: {escape(visible(x))}</div>' for x in result.against
        )
        footer = "".join([*against, footer])  # `+` would escape these, if the footer is Markup.
    if isinstance(result, Answer | Claim) and result.known:
        note = "a known fact"
    if isinstance(result, Claim) and result.error:
        warning = visible(result.error)
    if isinstance(result, Suggestion) and result.probability is None:
        note = f"{note} score {result.score:z.4f}"
    if isinstance(result, Suspect) and result.rival:
        footer += card_html(result.rival, note="could take its place")
    notes = {reason.proof: reason.notes(labels) for reason in result.reasons}
    proofs = "".join(proof_html(proof, labels, notes.get(proof)) for proof in result.proofs)
    chance = chance and f'<span class="kg-chance"><b>{chance}</b> likely</span>'
    return (
        f'<div class="kg-card"><div class="kg-claim">{span("kg-place", f"{place}." * bool(place))} '
        f'<span class="kg-title">{title}</span> '
        f"{span('kg-note', note)} {chance}</div>{span('kg-warning', warning)}"
        f"{proofs}{footer}</div>"
    )
