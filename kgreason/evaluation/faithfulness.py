"""Whether a model's proofs are the real reasons for its answers."""

from dataclasses import asdict, dataclass
from itertools import accumulate
from statistics import fmean, median

import torch
from torch import Tensor

from kgreason.data import KnowledgeGraph, Queries, validation_sample
from kgreason.errors import InputError
from kgreason.evaluation.interventions import Interventions
from kgreason.evaluation.path_scorers import HeldOutPrecision, PathScorer
from kgreason.evaluation.replay import Replay
from kgreason.logic import Proof
from kgreason.models import LinkPredictor
from kgreason.models.students import Student
from kgreason.ops import distinct_rows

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
        replayed: the share whose score follows from the facts and the rules' weights alone.
        precision: the mean held-out precision of the rules of the first proofs.
        planted: the share of the first proofs of top-ranked answers that follow the true rules.
        size: the median number of proofs that make up 90% of the points for an answer.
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
    size: float | None

    def figures(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@torch.no_grad()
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
        raise InputError("an embedding model has no proofs to check")
    known = distinct_rows(torch.cat([graph.valid_triples, graph.test_triples, triples]))
    triples = validation_sample(triples[graph.can_score(triples)], max(sample, 0))
    graph = graph.replace(valid_triples=known[:0], test_triples=known)
    trial = Interventions(model, graph, triples)
    was_training, ranks = model.training, trial.evaluator.ranks(model)

    head, rel, tail, _ = Queries.from_triples(triples, graph.num_relations)
    shown = model.eval().explain(head, rel, tail, top=PROOFS_SHOWN)
    every, replay = [proof for proofs in shown for proof in proofs], Replay(model)
    precision = HeldOutPrecision(graph)
    own = trial.facts_of(shown)
    random = trial.random_like(own)
    right = [p[0] for p, rank in zip(shown, ranks.tolist(), strict=True) if p and rank == 1]
    if _adds_up(model, every):
        sizes = [_size(p) for p in model.explain(head, rel, tail, top=_EVERY_PROOF) if p]
    else:
        sizes = [1] * bool(every)
    result = Faithfulness(
        queries=len(ranks),
        mrr=float(ranks.reciprocal().mean()),
        deleted=trial.without(own),
        deleted_random=trial.without(random),
        kept=trial.with_only(own),
        kept_random=trial.with_only(random),
        gates_alone=trial.gates_alone(),
        renamed=trial.renamed(),
        valid=_mean([replay.holds(proof) for proof in every]),
        replayed=_mean([replay.scores_alike(proof) for proof in every]),
        precision=_mean([precision(proofs[0]) for proofs in shown if proofs]),
        planted=None if planted is None else _mean([planted(proof) for proof in right]),
        size=median(sizes) if sizes else None,
    )
    model.train(was_training)
    return result


def _adds_up(model: LinkPredictor, proofs: list[Proof]) -> bool:
    """If not, an answer's best proof has its whole score."""
    summing = isinstance(model, Student) and model.options.aggregation == "sum"
    return summing or any(proof.tally is not None for proof in proofs)


def _size(proofs: list[Proof]) -> int:
    totals = list(accumulate(max(proof.score, 0) for proof in proofs))
    return 1 + sum(total < 0.9 * totals[-1] for total in totals)


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
