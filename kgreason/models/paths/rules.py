"""The rules of a model that has no list of them: those that its proofs use."""

from collections import defaultdict

from kgreason.data import Queries
from kgreason.logic import Rule
from kgreason.models.base import LinkPredictor
from kgreason.ops import seeded_hash
from kgreason.ops.selection import best_in_groups

# The facts to explain: this many in all, within these bounds for each relation.
_FACTS, _FEWEST_OF_A_RELATION, _MOST_OF_A_RELATION = 600, 4, 50
_PROOFS_OF_A_FACT = 5


def rules_in_use(model: LinkPredictor, relation: int | None) -> list[tuple[Rule, dict[str, float]]]:
    """The rules that speak for a fixed sample of the evidence, or of its facts of `relation`.

    Each has its `points`: their mean over all the sampled queries of its relation.
    """
    graph = model.graph
    size = min(max(_FACTS // graph.num_relations, _FEWEST_OF_A_RELATION), _MOST_OF_A_RELATION)
    facts = best_in_groups(seeded_hash(0, *graph.triples.unbind(1)), graph.edge_type, size)
    if relation is not None:
        facts = facts[graph.edge_type[facts] == relation]
    asked = Queries.from_facts(graph, facts)
    queries = (2 * graph.edge_type[facts].bincount()).tolist()
    points: dict[Rule, float] = defaultdict(float)
    for rel, proofs in zip(
        asked.rel.tolist(), model.explain(*asked, top=_PROOFS_OF_A_FACT), strict=True
    ):
        for proof in proofs:
            if proof.rule is not None:
                points[proof.rule] += proof.score / queries[rel % graph.num_relations]
    return [(rule, {"points": total}) for rule, total in points.items() if total > 0]
