"""Proofs for a reader: how often each pattern holds, how much it counts, and what hangs on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kgreason.data import FactIndex, RuleBank
from kgreason.discovery.judge import Judge
from kgreason.display import fact_text, percent
from kgreason.io.rules.syntax import record
from kgreason.logic import Atom, Proof, Rule, Variable, chain_between
from kgreason.mining.measures import count
from kgreason.models import LinkPredictor
from kgreason.pipeline.vocabulary import Vocabulary

# The most steps for counting a rule; past it, its cases are sampled.
_BUDGET = 200_000
# An answer's other facts are mentioned if they move its score by this share.
_NOTEWORTHY = 0.05
_LEAST_SHOWN = 0.005


class Record(NamedTuple):
    """Of the `cases` in the graph that fit a pattern, so many have its conclusion as a fact."""

    right: int
    cases: int
    sampled: bool

    def __str__(self) -> str:
        if self.cases == 0:
            return "has no other case in the graph"
        share = percent(self.right / self.cases) if self.right else "0%"
        cases = f"{self.right:,} of {self.cases:,} case{'s' * (self.cases > 1)}"
        return f"is right in {'about ' * self.sampled}{cases} ({share})"


class Counterfactual(NamedTuple):
    """The probability `before` and `after` the model was denied one `fact`.

    Of the facts of a proof, it is the one that is missed most. Where there is no probability, or
    next to none, the figures are scores.
    """

    fact: Atom
    before: float
    after: float
    is_probability: bool

    def describe(self, labels: Mapping[str, str]) -> str:
        show = percent if self.is_probability else "{:z.2f}".format
        before, after = show(self.before), show(self.after)
        if self.after >= self.before or before == after:
            subject = "it" if self.is_probability else "the score"
            return f"without any one of these facts, {subject} is still {after}"
        subject = before if self.is_probability else f"the score {before}"
        outcome = "nothing proves it" if after == "-inf" else f"{subject} falls to {after}"
        return f"without {fact_text(self.fact, labels)}, {outcome}"


@dataclass(frozen=True)
class Reason:
    """A proof, with what a reader needs in order to weigh it.

    Attributes:
        record: None if the rule's body is no path, or if the proof has no rule.
        share: the score that this proof would give alone, over the whole score, if that is above 0.
        counterfactual: only for the first proof.
        context: `proof.context`, if it moves the score by a noteworthy share.
        inner: the record of the rule behind each premise that is itself proved.
    """

    proof: Proof
    record: Record | None
    share: float | None
    counterfactual: Counterfactual | None = None
    context: Proof | None = None
    inner: tuple[tuple[Atom, Record | None], ...] = ()

    def notes(self, labels: Mapping[str, str]) -> list[str]:
        """Each of its figures as a plain sentence."""
        patterns = [(f"the pattern behind {fact_text(x, labels)}", own) for x, own in self.inner]
        notes = [
            f"{pattern} {own or 'has a shape whose cases are not counted'}"
            for pattern, own in [("this pattern", self.record), *patterns]
        ]
        if self.share is not None:
            amount = (
                "the whole" if abs(self.share) > 0.995 else f"{percent(abs(self.share))} of the"
            )
            note = f"alone it gives {amount} score"
            note = note if self.share > 0 else f"it takes away as much as {amount} score"
            notes.append(note + ", by an estimate" * self.proof.attribution)
        if self.counterfactual is not None:
            notes.append(self.counterfactual.describe(labels))
        if self.context is not None:
            effect = "raise" if self.context.score > 0 else "lower"
            facts = [child.atom for child in self.context.children]
            premises = {step.atom for step in self.proof.walk()}
            others = [fact for fact in facts if fact not in premises]
            example = f", such as {fact_text(others[0], labels)}," if others else ""
            notes.append(f"other facts about the answer{example} {effect} its score")
        return notes


def find_reasons(
    model: LinkPredictor,
    index: FactIndex,
    judge: Judge,
    names: Vocabulary,
    proofs: Sequence[list[Proof]],
    scores: Sequence[float],
    from_tail: Sequence[bool],
) -> list[list[Reason]]:
    """A reason for each of the `proofs` of each answer, which has one of `scores`.

    Args:
        index, names: of the evidence of `model`.
        from_tail: for each answer, whether its query asked for the head.
    """
    proofs = [[proof for proof in own if proof.children] for own in proofs]
    steps = (step for own in proofs for proof in own for step in proof.walk() if step.children)
    records = _records(model, index, list(dict.fromkeys(map(_pattern, steps))))
    ends = {own[0]: end for own, end in zip(proofs, from_tail, strict=True) if own}
    tests = _counterfactuals(names, judge, {x: ends[x] for x in ends if x.score > 0})

    def reason(proof: Proof, score: float) -> Reason:
        alone, context = model.score_of_proofs([proof.score]), proof.context
        inner = (step for step in proof.walk() if step.children and step is not proof)
        return Reason(
            proof,
            records.get(_pattern(proof)),
            alone / score if score > 0 else None,
            tests.get(proof),
            context if context and abs(context.score) > _NOTEWORTHY * abs(score) else None,
            tuple((step.atom, records.get(_pattern(step))) for step in inner),
        )

    return [[reason(x, score) for x in own] for own, score in zip(proofs, scores, strict=True)]


def _pattern(proof: Proof) -> Rule:
    """The rule of `proof`; for a walker's path, the chain of its relations."""
    if proof.rule is not None:
        return proof.rule
    steps = chain_between(*proof.atom.terms, [child.atom for child in proof.children]) or []
    stops = [Variable(f"V{number}") for number in range(len(steps) + 1)]
    body = tuple(
        Atom(end, step.relation, start) if step.inverted else Atom(start, step.relation, end)
        for start, step, end in zip(stops, steps, stops[1:], strict=False)
    )
    return Rule(Atom(stops[0], proof.atom.relation, stops[-1]), body)


def _records(model: LinkPredictor, index: FactIndex, rules: list[Rule]) -> dict[Rule, Record]:
    """Each rule's record in the evidence or, if its body is no path, the one it states."""
    found = {
        rule: Record(*stated, rule.measures.sampled)
        for rule in rules
        if rule.measures and (stated := record(rule))
    }
    if model.measures_its_evidence:
        rules = [rule for rule in rules if rule not in found]
    if not rules:
        return found
    # A chain is counted over distinct entities, whatever it says.
    spellings = [
        replace(r, distinct=r.distinct or len(r.body) > 1 or not r.constants) for r in rules
    ]
    table, fits = RuleBank.encode(spellings, model.graph)
    if table.size:
        pairs = count(index, table, _BUDGET, shared=False, apart=True)
        right = pairs.all_support
        columns = right, (pairs.body * pairs.scale).round().long().maximum(right), pairs.sampled
        counted = map(Record, *(column.tolist() for column in columns))
        found |= {rule: next(counted) for rule, fit in zip(rules, fits, strict=True) if fit}
    return found


def _counterfactuals(
    names: Vocabulary, judge: Judge, proofs: dict[Proof, bool]
) -> dict[Proof, Counterfactual]:
    """Judges the conclusion of each of `proofs` again, with each of its facts hidden in turn.

    A score is that of the proof's own query; `proofs` says whether it was asked from the tail.
    """
    trials = [
        (proof, step.atom)
        for proof in proofs
        for step in proof.walk()
        if step is proof or step.kind == "fact"
    ]
    if not trials:
        return {}
    atoms = [atom for proof, fact in trials for atom in (proof.atom, fact)]
    ids = [names.encode((str(head), relation, str(tail))) for head, relation, tail in atoms]
    claims, facts = names.graph.edge_index.new_tensor(ids)[:, :3].unflatten(0, (-1, 2)).unbind(1)
    assessed = judge.assessor(claims, judge.assessor.known.lookup(*facts.unbind(1)))
    chances = (
        judge.probability(claims, assessed).tolist() if judge.calibration else [0.0] * len(trials)
    )
    both = assessed.standing.score.view(2, -1).T.tolist()
    scores = [own[proofs[proof]] for (proof, _), own in zip(trials, both, strict=True)]
    before, found = {}, dict[Proof, Counterfactual]()
    for (proof, fact), chance, score in zip(trials, chances, scores, strict=True):
        if fact == proof.atom:  # A probability that reads as "<1%" cannot be seen to fall.
            before[proof] = (chance, True) if chance >= _LEAST_SHOWN else (score, False)
            continue
        figure, is_probability = before[proof]
        test = Counterfactual(fact, figure, chance if is_probability else score, is_probability)
        found[proof] = min(found.get(proof, test), test, key=lambda own: own.after)
    return found
