"""Whether a model's proofs are the real reasons for its answers."""

from dataclasses import asdict, dataclass
from statistics import fmean, median

import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import KnowledgeGraph, Queries, validation_sample
from kgreason.errors import InputError
from kgreason.evaluation.interventions import Interventions
from kgreason.evaluation.modes import evaluating
from kgreason.evaluation.path_scorers import HeldOutPrecision, PathScorer
from kgreason.evaluation.replay import Replay
from kgreason.logic import Proof
from kgreason.models import LinkPredictor
from kgreason.ops import distinct_rows
from kgreason.ops.ranks import score_of

FAITHFULNESS_FACTS = 200
PROOFS_SHOWN = 3
_EVERY_PROOF = 10**6


@dataclass(frozen=True)
class Faithfulness:
    """Figures on a sample of the queries. None marks one that does not apply to the model.

    Attributes:
        mrr: on this sample, to compare the next six with.
        deleted, deleted_random: the MRR without the facts of the right answer's shown proofs, and
            without as many random facts of its two entities.
        kept, kept_random: the MRR with only those facts.
        gates_alone: the MRR if every rule's body is taken as true.
        renamed: the MRR after every entity gets another's id and a new name.
        valid: the share of the shown proofs that hold in the graph.
        replayed: the share of the proved answers whose whole score follows from their proofs and
            the rules' weights alone.
        precision: the mean held-out precision of the rules of the first proofs.
        planted: the share of the first proofs of top-ranked answers that follow the true rules.
        share: where proofs add up, the median share of a top-ranked answer's score, less its
            context, that the shown proofs hold.
        size: the median number of proofs that make up 90% of the points for an answer, if the
            proofs account for the scores of most answers.
    """

    queries: int
    mrr: float
    deleted: float
    deleted_random: float
    kept: float
    kept_random: float
    gates_alone: float | None
    renamed: float
    valid: float | None
    replayed: float | None
    precision: float | None
    planted: float | None
    share: float | None
    size: float | None

    def figures(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}


def faithfulness(
    model: LinkPredictor,
    graph: KnowledgeGraph,
    triples: Tensor,
    *,
    sample: int = FAITHFULNESS_FACTS,
    planted: PathScorer | None = None,
) -> Faithfulness:
    """Asks `model` about a fixed `sample` of the `triples` `[n, 3]`, in both directions.

    Args:
        planted: knows the graph's true rules.
    """
    if not model.gives_proofs:
        raise InputError("this model has no proofs to check")
    known = distinct_rows(torch.cat([graph.valid_triples, graph.test_triples, triples]))
    triples = validation_sample(triples[graph.can_score(triples)], max(sample, 0))
    graph = graph.replace(valid_triples=known[:0], test_triples=known)
    with evaluating(model):
        return _figures(model, graph, triples, planted)


def _figures(
    model: LinkPredictor, graph: KnowledgeGraph, triples: Tensor, planted: PathScorer | None
) -> Faithfulness:
    altered = Interventions(model, graph, triples)
    ranks = altered.evaluator.ranks(model)
    head, rel, tail, _ = Queries.from_triples(triples, graph.num_relations)
    shown = model.explain(head, rel, tail, top=PROOFS_SHOWN)
    every, replay = [proof for proofs in shown for proof in proofs], Replay(model)
    precision = HeldOutPrecision(graph)
    own = altered.facts_of(shown)
    random = altered.random_like(own)
    right = [p[0] for p, rank in zip(shown, ranks.tolist(), strict=True) if p and rank == 1]
    whole = model.explain(head, rel, tail, top=_EVERY_PROOF) if model.sums_proofs else shown
    scores = _scores(model, head, rel, tail).tolist()
    rows = zip(whole, rel.tolist(), scores, strict=True)
    answers = [answer for answer in rows if answer[0]]
    sizes = [size for proofs, _, score in answers if (size := replay.size(proofs, score))]
    ranked = zip(shown, scores, ranks.tolist(), strict=True)
    shares = [_share(p, score) for p, score, rank in ranked if rank == 1 and p and p[0].adds_up]
    return Faithfulness(
        queries=len(ranks),
        mrr=float(ranks.reciprocal().mean()),
        deleted=altered.without(own),
        deleted_random=altered.without(random),
        kept=altered.with_only(own),
        kept_random=altered.with_only(random),
        gates_alone=altered.gates_alone(),
        renamed=altered.renamed(),
        valid=_mean([replay.holds(proof) for proof in every]),
        replayed=_mean([replay.reproduces(p, r, score, PROOFS_SHOWN) for p, r, score in answers]),
        precision=_mean([precision(proofs[0]) for proofs in shown if proofs]),
        planted=None if planted is None else _mean([planted(proof) for proof in right]),
        share=median(shares) if shares else None,
        size=median(sizes) if 2 * len(sizes) > len(answers) else None,
    )


def _scores(model: LinkPredictor, head: Tensor, rel: Tensor, tail: Tensor) -> Tensor:
    """The score `[n]` by which each answer is ranked; all arguments are `[n]`."""
    size = memory.queries_at_once(model.graph.num_entities)
    batches = zip(head.split(size), rel.split(size), tail.split(size), strict=True)
    return torch.cat([score_of(model.predict(h, r), t) for h, r, t in batches])


def _share(proofs: list[Proof], score: float) -> float:
    whole = score - (proofs[0].context.score if proofs[0].context else 0)
    return min(max(sum(proof.score for proof in proofs) / whole, 0), 1) if whole > 0 else 0.0


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
