"""The additive student's settings, and the two of them that follow from the graph."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from kgreason.data import FREE, Queries, RuleBank
from kgreason.grounding import Counter
from kgreason.grounding.counter import mild_passage
from kgreason.models.base import TrainingOptions

# A right answer's evidence, summed over its rules, beyond which training overshoots.
_MOST_EVIDENCE = 60


class AdditiveOptions(TrainingOptions):
    """The settings of an additive student.

    Attributes:
        max_rules: distil the teacher into at most this many rules.
        sparsity: the L1 penalty on each weight, against the summed loss of all training queries.
        teacher_share: how much of a query's target is the teacher's belief; the rest is its fact.
        passage: an entity that is in `n` facts passes on `passage / n` of a chain's strength.
            None chooses it from the graph.
        limit: the most walks of a query along one start of a body; see `Counter`.
    """

    epochs: PositiveInt = 4
    patience: PositiveInt | None = 2
    epoch_size: int | None = Field(131_072, ge=4)
    averaging: bool = True

    max_rules: PositiveInt | None = None
    sparsity: NonNegativeFloat = 0.5
    teacher_share: float = Field(0.0, ge=0, le=1)
    passage: float | None = Field(None, ge=1e-5, le=1e6)
    limit: int = Field(30_000, ge=1, le=10**7)


def fitted_to(
    options: AdditiveOptions, counter: Counter, sample: Queries, rules: RuleBank
) -> AdditiveOptions:
    """Lowers the `passage` of `counter` until right answers of `sample` have little evidence.

    A dense graph then tells many groundings from few, and a sparse one learns faster.
    Only chains count.
    """
    size = counter.queries_at_once(len(sample.head))
    is_chain = rules.answer == FREE
    counter.passage = mild_passage(counter.index, rules)
    for _ in range(12):
        evidence = 0.0
        for head, rel, tail, hide in zip(*(column.split(size) for column in sample), strict=True):
            counts = counter(head, rel, hide)
            right = counts.reach(tail)
            evidence += float(counts.evidence[right][is_chain[counts.use[right] // 2]].sum())
        evidence /= max(len(sample.head), 1)
        if evidence <= _MOST_EVIDENCE:
            break
        counter.passage /= 2
    counter.passage = float(f"{counter.passage:.2g}")
    chosen = {"passage": counter.passage}
    if "learning_rate" not in options.model_fields_set:
        boost = min((_MOST_EVIDENCE / max(evidence, 1)) ** 0.25, 2)
        chosen["learning_rate"] = round(options.learning_rate * max(boost, 1), 2)
    return options.model_copy(update=chosen)
