"""The half of a reasoner that changes what it knows, and keeps the record of that."""

import copy
import logging
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from kgreason.data import EditedGraph, KnowledgeGraph, NamedTriple
from kgreason.discovery import Judge
from kgreason.errors import InputError
from kgreason.io import ReadOptions, convert_graph, read_rules, sheets
from kgreason.io.rules import in_names_of
from kgreason.io.text import StrPath, read_text
from kgreason.logic import Rule
from kgreason.logic.forms import rule_form
from kgreason.models import LinkPredictor
from kgreason.models.registry import model_of
from kgreason.pipeline import statements
from kgreason.pipeline.answers import Answerer, Detail
from kgreason.pipeline.changes import Action, Change, latest
from kgreason.pipeline.edits import with_additions
from kgreason.pipeline.findings import claims
from kgreason.pipeline.rule_sources import RuleSource
from kgreason.pipeline.sources import GraphSource
from kgreason.pipeline.statements import Statements, stamp_of
from kgreason.pipeline.stored import StoredFacts
from kgreason.pipeline.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


class Curated(ABC):
    """A trained model with facts that can be changed. No change needs any training."""

    def __init__(self, facts: StoredFacts, model: LinkPredictor) -> None:
        self._facts, self._whole_model = facts, model.eval()
        self.graph = facts.graph

    @property
    def evidence(self) -> KnowledgeGraph:
        """What answers rest on. After a change, it is put together at its first use."""
        return self._facts.evidence

    @property
    def num_entities(self) -> int:
        """Those of the evidence."""
        return self._facts.edited.num_entities

    @cached_property
    def model(self) -> LinkPredictor:
        """It reasons from the training split alone, and without the struck rules."""
        return without_struck(self._whole_model, self._facts.struck)

    @property
    def name(self) -> str:
        return model_of(self._whole_model).name

    @property
    def labels(self) -> dict[str, str]:
        """What to display for each name that has a label."""
        return self._vocabulary.labels

    @property
    def struck(self) -> list[Rule]:
        """The rules that were given to `strike`."""
        return list(self._facts.struck)

    def add(
        self, facts: GraphSource, reading: ReadOptions | None = None, *, by: str | None = None
    ) -> int:
        """Puts `facts` into the evidence, and returns how many were new.

        A fact that is marked as false is kept as such, and leaves the evidence.

        Args:
            facts: any graph, or results such as those of `suggest`, also as a data frame.
            by: who is adding them, for `origins`.
        """
        reading = reading or ReadOptions()
        more = statements.facts_to_add(facts, reading, self._vocabulary)
        grown, news = with_additions(self._vocabulary, more, reading)
        stamp = stamp_of(facts, by)
        changes = [Change(fact, "added" if news[fact] else "denied", *stamp) for fact in news]
        self._change_evidence(grown, changes)
        if not self._whole_model.gives_proofs:
            logger.warning(
                "%s learns nothing from added facts; it only stops listing them", self.name
            )
        return len(news)

    def remove(
        self, facts: Statements, reading: ReadOptions | None = None, *, by: str | None = None
    ) -> int:
        """Takes `facts` out, and returns how many were there. They do not become false."""
        rows = statements.open_rows(facts, reading, self._vocabulary)
        if decided := next((row for row in rows if row.cells.get(sheets.DECISION)), None):
            raise InputError(f"{decided.place} has a decision, so this is a sheet for review")
        truths = self._facts.edited.truths([row.fact for row in rows])
        if absent := [row for row in rows if not truths.get(row.fact)]:
            logger.warning(
                "%d of these are no known facts, such as %s (%s)",
                *(len(absent), absent[0].fact, absent[0].place),
            )
        gone, stamp = [fact for fact in truths if truths[fact]], stamp_of(facts, by)
        changes = [Change(fact, "removed", *stamp) for fact in gone]
        self._change_evidence(self._facts.edited.without(gone), changes)
        return len(gone)

    def review(
        self, sheet: Statements, reading: ReadOptions | None = None, *, by: str | None = None
    ) -> Counter[Action]:
        """Applies the `decision` column of a file or a data frame, wholly or not at all.

        An accepted fact joins the evidence. A rejected one leaves it, and is known to be false.

        Returns:
            How many facts were "accepted", "confirmed" and "rejected", and had not been before.
        """
        decided = statements.decided_rows(sheet, reading, self._vocabulary)
        edited, stamp = self._facts.edited, stamp_of(sheet, by)
        true, false = ({f for f, (own, _) in decided.items() if own is x} for x in (True, False))
        new, rejected = edited.outside("evidence", true), edited.outside("false", false)
        confirmed = true.difference(new, self._vouched_for)
        changes = [Change(fact, "confirmed", *stamp) for fact in confirmed]
        changes += [Change(fact, "rejected", *stamp) for fact in rejected]
        for claim in claims(self._answerer, self._vocabulary, new, Detail(against=False)):
            proof = claim.proofs[0].to_json() if claim.proofs else None
            changes.append(Change(claim.fact, "accepted", *stamp, claim.probability, proof))
        self._change_evidence(edited.without(rejected).with_true(new).with_false(rejected), changes)
        return Counter(change.action for change in changes)

    def strike(self, rules: RuleSource, *, undo: bool = False) -> int:
        """Bars `rules`, a file or a list, from this model and from those of later fits.

        With `undo`, it lets them back. It returns for how many that is a change.
        """
        given = read_rules(rules) if isinstance(rules, str | os.PathLike) else rules
        forms = {rule_form(rule): rule for rule in in_names_of(given, self.evidence)}
        before = {rule_form(rule): rule for rule in self._facts.struck}
        if not undo:
            self._whole_model.without_rules([])  # Raises an error for a model that has none.
            for rule in forms.values():
                self._vocabulary.check_rule(rule)
        after = {k: rule for k, rule in (forms | before).items() if not (undo and k in forms)}
        self._store(struck=tuple(after.values()))
        vars(self).pop("model", None)
        return abs(len(after) - len(before))

    def label(self, labels: StrPath | Mapping[str, str]) -> int:
        """Gives names their labels, from a file or a mapping, and returns how many are new."""
        before = self.evidence
        if isinstance(labels, Mapping):
            names = {*before.entity_names, *before.unseen_entities, *before.relation_names}
            if strange := labels.keys() - names:
                raise InputError(f"{min(map(repr, strange))} is no name of the graph")
            given = {name: str(label) for name, label in labels.items()}
        else:
            given = convert_graph(before, ReadOptions.checked({"labels": labels})).labels
        self._store(grown=self._facts.edited.annotated(given, {}))
        return len(given.items() - before.labels.items())

    def schema(self) -> str:
        """The schema that was learned from the graph, with any corrections, as TOML to edit."""
        return self._answerer.judge.schema.to_toml()

    def correct_schema(self, file: StrPath) -> None:
        """Keeps whatever `file`, an edited copy of `schema`, says differently."""
        text = read_text(file)
        try:
            self._store(corrections=self._answerer.judge.corrected(text))
        except InputError as error:
            raise InputError(f"{file}: {error}") from None

    def origins(
        self, facts: Statements | None = None, reading: ReadOptions | None = None
    ) -> list[Change]:
        """Every change since the graph was read, in order; or where each of `facts` came from.

        A fact of which nothing was ever known has no entry.
        """
        stored = self._facts
        if facts is None:
            return list(stored.changes)
        rows = statements.open_rows(facts, reading, self._vocabulary)
        found: dict[NamedTriple, list[Change]] = {row.fact: [] for row in rows}
        for change in stored.changes:
            found.get(change.fact, []).append(change)
        truths = stored.edited.truths(found)
        for fact, own in found.items():
            if own[0].action in ("confirmed", "removed") if own else fact in truths:
                if own or truths[fact]:
                    own.insert(0, Change(fact, "read", stored.source))
                else:
                    own.append(Change(fact, "denied", stored.false_source))
        return [change for own in found.values() for change in own]

    @property
    @abstractmethod
    def _answerer(self) -> Answerer: ...

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._facts.edited)

    @property
    def _vouched_for(self) -> set[NamedTriple]:
        """The facts that a review has accepted or confirmed."""
        last = latest(self._facts.changes)
        return {fact for fact in last if last[fact].action in ("accepted", "confirmed")}

    def _judge_for_testing(self) -> Judge:
        """The judge, with a calibration that has not learned from the test facts."""
        judge = copy.copy(self._answerer.judge)
        if judge.calibration and judge.calibration.used_test and self.graph.borrowed_splits:
            judge.calibration = self._facts.calibration_of(self.model, may_use_test=False)
        return judge

    def _change_evidence(self, grown: EditedGraph, changes: list[Change]) -> None:
        if grown.is_empty:
            raise InputError("that would leave the graph with no facts")
        self._check_new_entities(list(grown.entities)[len(self._facts.edited.entities) :])
        self._store(grown=grown, changes=self._facts.record_with(changes))

    def _store(self, **fields: Any) -> None:
        self._facts = replace(self._facts, **fields)
        for stale in ("_answerer", "_vocabulary"):
            vars(self).pop(stale, None)

    def _check_new_entities(self, new: Sequence[str]) -> None:
        if new and not self._whole_model.inductive:
            raise InputError(
                f"this {self.name} has no embedding for {len(new)} new entities, such as "
                f"{new[0]!r}; fit it again on all the facts, or fit the default model"
            )


def without_struck(model: LinkPredictor, struck: Sequence[Rule]) -> LinkPredictor:
    """A model that shows no rules stays as it is. The list is then kept for a later one."""
    has_rules = type(model).without_rules is not LinkPredictor.without_rules
    return model.without_rules(struck).eval() if struck and has_rules else model
