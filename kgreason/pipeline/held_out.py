"""The facts that may test a model, and what is measured on them."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from kgreason import evaluation
from kgreason.data import KnowledgeGraph, NamedTriple
from kgreason.datasets.family import FAMILY_RELATIONS
from kgreason.datasets.kinship import planted_rules
from kgreason.errors import InputError, unknown_name
from kgreason.models import LinkPredictor

logger = logging.getLogger(__name__)

_SPLITS = {"test": "test split", "valid": "validation split"}
_CARDINALITIES = ("1-to-1", "1-to-n")


@dataclass(frozen=True)
class EvaluationSet:
    """`model` is asked about `triples` `[n, 3]` in the ids of `graph`; `subject` names them."""

    model: LinkPredictor
    graph: KnowledgeGraph
    triples: Tensor
    subject: str

    @classmethod
    def of_split(cls, model: LinkPredictor, graph: KnowledgeGraph, split: str) -> Self:
        if split not in _SPLITS:
            raise unknown_name("split", split, _SPLITS)
        subject = _SPLITS[split] + " held out by fit" * (split in graph.borrowed_splits)
        return cls(model, graph, graph[f"{split}_triples"], subject)

    @classmethod
    def of_facts(
        cls, model: LinkPredictor, evidence: KnowledgeGraph, facts: Iterable[NamedTriple]
    ) -> Self:
        """About those of `facts` that `evidence` lacks."""
        graph, triples = evidence.encode(facts)
        is_new = ~graph.contains(triples)
        if not is_new.any():
            raise InputError("all of these facts are in the evidence, so none can be scored")
        if known := int((~is_new).sum()):
            logger.warning("%d of these facts are in the evidence and are not scored", known)
        if len(strange := triples[~graph.can_score(triples)]):
            logger.warning(
                "%d of these facts have a name that is not in the evidence, such as %s; "
                "they count, but cannot be predicted",
                *(len(strange), graph.named(strange[:1])[0]),
            )
        return cls(model, graph, triples[is_new], "given facts")

    def without_facts_of(self, trained_on: KnowledgeGraph) -> Self:
        trained = set(trained_on.named(trained_on.triples))
        named = self.graph.named(self.triples)
        fresh = self.triples.new_tensor([fact not in trained for fact in named]).bool()
        if seen := int((~fresh).sum()):
            logger.warning("the model was trained on %d of these facts; they are not scored", seen)
        return replace(self, triples=self.triples[fresh])

    def of_cardinality(self, kind: str) -> Self:
        """About the facts whose relation is "1-to-1", or "1-to-n"."""
        if kind not in _CARDINALITIES:
            raise unknown_name("kind of relation", kind, _CARDINALITIES)
        kept = evaluation.is_one_to_many(self.graph, self.triples) == (kind == "1-to-n")
        if not kept.any():
            raise InputError(f"none of these facts has a {kind} relation")
        subject = f"{self.subject}, {kind} relations"
        return replace(self, triples=self.triples[kept], subject=subject)

    def metrics(self, *, tail_only: bool) -> evaluation.Metrics:
        evaluator = evaluation.Evaluator(self.graph, self.triples, tail_only=tail_only)
        metrics = evaluator.evaluate(self.model, self.model.teacher)
        return replace(metrics, protocol=f"{self.subject}: {metrics.protocol}")

    def interpretability(self, scorer: evaluation.PathScorer | None) -> evaluation.Interpretability:
        known = torch.cat([self.graph.valid_triples, self.graph.test_triples, self.triples])
        scorer = scorer or evaluation.HeldOutPrecision(self.graph, known)
        return evaluation.interpretability(self.model, self.graph, self.triples, scorer)

    def faithfulness(self, sample: int) -> evaluation.Faithfulness:
        generated = self.graph.relation_names == FAMILY_RELATIONS
        planted = evaluation.PlantedRules(planted_rules()) if generated else None
        asked = self.model, self.graph, self.triples
        return evaluation.faithfulness(*asked, sample=sample, planted=planted)
