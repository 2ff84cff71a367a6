"""Path recall, and local and global interpretability (Lv et al., 2021)."""

from dataclasses import dataclass
from statistics import fmean

from torch import Tensor

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.evaluation.modes import evaluating
from kgreason.evaluation.path_scorers import PathScorer
from kgreason.logic import Proof
from kgreason.models import LinkPredictor

_FACTS_AT_ONCE = 256


@dataclass(frozen=True)
class Interpretability:
    """The best proof of each held-out fact that has one, and what a scorer made of it."""

    facts: int
    proofs: list[Proof]
    scores: list[float]

    @property
    def pr(self) -> float:
        """Path recall: the share of the facts that have a proof."""
        return len(self.proofs) / self.facts

    @property
    def li(self) -> float:
        """Local interpretability: the mean score of the proofs."""
        return fmean(self.scores or [0])

    @property
    def gi(self) -> float:
        """Global interpretability."""
        return self.pr * self.li

    def figures(self) -> dict[str, float]:
        return {"pr": self.pr, "li": self.li, "gi": self.gi}


def interpretability(
    model: LinkPredictor, graph: KnowledgeGraph, triples: Tensor, scorer: PathScorer
) -> Interpretability:
    """Asks `model` for the tail of each of the `triples` `[n, 3]`, and scores its best proof."""
    if not model.gives_proofs:
        raise InputError("an embedding model has no proofs to score")
    if len(triples) == 0:
        raise InputError("there are no held-out facts to evaluate")
    proofs = []
    with evaluating(model):
        for part in filter(len, triples[graph.can_score(triples)].split(_FACTS_AT_ONCE)):
            proofs += [found[0] for found in model.explain(*part.T.contiguous()) if found]
    scores = [float(scorer(proof)) for proof in proofs]
    if odd := [score for score in scores if not 0 <= score <= 1]:
        raise InputError(f"a path's score must be from 0 to 1, not {odd[0]}")
    return Interpretability(len(triples), proofs, scores)
