"""A few rules that answer as a teacher does."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kgreason import memory
from kgreason.data import FactIndex, KnowledgeGraph, Queries, RuleBank, facts_like_validation
from kgreason.data.mirrors import hide_mirrors
from kgreason.grounding import Counter
from kgreason.grounding.counter import mild_passage
from kgreason.logic import Rule
from kgreason.mining import measured, mine_bank
from kgreason.mining.measures import countable
from kgreason.mining.selection import choose_rules
from kgreason.models.run import Run
from kgreason.models.teacher import NO_TEACHER, Teacher
from kgreason.ops import distinct_rows, seeded_hash
from kgreason.ops.counts import Counts
from kgreason.ops.selection import best_in_groups

logger = logging.getLogger(__name__)

# The training queries to choose by, and about how many of them serve to propose rules.
_QUERIES, _PROPOSING, _PROOFS = 32_768, 4_000, 8
_GUESSES = 8
_MOST_PASSES, _MOST_GAPS = 8, 8
# How much of a query's target is the teacher's belief; the rest is its fact.
_TEACHER_SHARE = 0.5
# A prediction is confident if it has this much of the belief in its query's first answer.
_CONFIDENT = 0.5
_CHAINS_OF_A_RELATION = 500
# A rule that is right less often reaches too many answers to put one near the top.
_LEAST_CONFIDENCE = 0.004
_QUERIES_AT_ONCE, _BYTES_OF_AN_ENTRY, _WALKS = 512, 64, 30_000
# Under a time limit: the shares of the time left for asking and for choosing, the queries of a
# batch, and about how many entries of the counts the choice gets through in a second.
_FOR_ASKING, _FOR_CHOOSING, _TIMED_QUERIES, _ENTRIES_A_SECOND = 0.3, 0.6, 64, 1e6


def rules_to_choose(run: Run) -> int | None:
    """The `max_rules` setting, unless the user gave so few rules that all of them stay."""
    most = run.options.get("max_rules")
    return None if most is None or (run.rules and len(run.rules) <= int(most)) else int(most)


def teacher_to_distil(run: Run, default: str = "paths") -> Teacher | None:
    """The user's teacher, or else a new one of the model `default`."""
    return run.teacher(default, required=run.chosen_teacher != NO_TEACHER)


@torch.no_grad()
def distil(run: Run, teacher: Teacher | None, most: int, *, additive: bool) -> list[Rule]:
    """At most `most` of the user's rules, or else of those that the `teacher` proposes.

    Only training facts are asked, each hidden from the rules and from a teacher that reads facts.

    Args:
        additive: the student adds up its rules, and does not take the best.
    """
    graph, queries = run.graph, _sample(run.graph, run.seed)
    if run.rules is None:
        rules = run.mined(partial(_proposed, teacher, queries, graph, run.seed))
    else:
        rules = run.mined(partial(measured, countable(run.rules, graph), graph, run.seed))
    proposed, rules = rules.size, rules.select(rules.confidence >= _LEAST_CONFIDENCE)
    if rules.size == 0:
        return []

    counts, target = _asked(teacher, rules, queries, run)
    relation, size = (rules.head % graph.num_relations).tolist(), graph.num_entities
    is_late = _timer(run, _FOR_CHOOSING)
    chosen = choose_rules(counts, target, relation, size, most, additive=additive, is_late=is_late)
    logger.info("chose %d of %d rules, for what each adds", len(chosen), proposed)
    return rules.select(rules.head.new_tensor(chosen)).named(graph)


def _timer(run: Run, share: float) -> Callable[[], bool]:
    """Tells whether that `share` of the time that is left now has been spent."""
    to_keep = run.seconds(1 - share)
    return lambda: to_keep is not None and (run.seconds(1) or 0) <= to_keep


def _sample(graph: KnowledgeGraph, seed: int) -> Queries:
    """Training queries in a random order. Torch's random state stays as it is, so a student
    trains the same on the chosen rules as on a file of them."""
    facts = facts_like_validation(graph, seed)
    lot = seeded_hash(seed, torch.cat([facts, facts + graph.num_edges]))
    rows = lot.argsort(stable=True)[:_QUERIES]
    queries = hide_mirrors(Queries.from_facts(graph, facts).select(rows), graph)
    passes = min(_QUERIES // max(len(rows), 1), _MOST_PASSES)
    return queries if passes <= 1 else _with_gaps(queries, passes, graph, seed)


def _with_gaps(queries: Queries, passes: int, graph: KnowledgeGraph, seed: int) -> Queries:
    """`queries`, and then copies that also hide up to half of the other facts of their entity.

    A handful of rules proves all facts of a small graph. The gaps show what the others are for.
    """
    size, index = len(queries.head), FactIndex.from_graph(graph)
    row = torch.arange(passes * size, device=graph.device)
    queries, column = queries.select(row % size), torch.arange(_MOST_GAPS, device=graph.device)
    span = index.span(queries.head)
    start, degree = span.start[:, None], span.size[:, None]
    edge = start + seeded_hash(seed, row[:, None] * _MOST_GAPS + column) % degree
    stays = (
        (row[:, None] < size) | (column >= degree // 2) | (index.rel[edge] == queries.rel[:, None])
    )
    gaps = index.fact[edge].masked_fill(stays, -1)
    return queries._replace(hide=torch.column_stack([queries.hide, gaps]))


def _beliefs(teacher: Teacher | None, asked: Queries, index: FactIndex) -> tuple[Tensor, Tensor]:
    """Each query's best answers and their shares, both `[n, k]`. With no teacher, its fact."""
    if teacher is None:
        return asked.tail[:, None], torch.ones_like(asked.tail[:, None], dtype=torch.float)
    return teacher.best_shares(asked, index, _GUESSES)


def _proposed(
    teacher: Teacher | None, queries: Queries, graph: KnowledgeGraph, seed: int, **mining: Any
) -> RuleBank:
    """The measured rules behind the teacher's answers to some `queries`, as many for each relation.

    Args:
        mining: any of `MiningOptions`.
    """
    index, share = FactIndex.from_graph(graph), max(_PROPOSING // (2 * graph.num_relations), 8)
    share = math.ceil(mining.get("effort", 1) * share)
    asked = queries.select(best_in_groups(torch.zeros_like(queries.rel), queries.rel, share))
    guess, belief = _beliefs(teacher, asked, index)
    if teacher is not None and teacher.gives_proofs:
        rules = _in_proofs(teacher, asked._replace(tail=guess[:, 0]), graph)
    else:
        row, column = (belief > _CONFIDENT * belief[:, :1]).nonzero().unbind(1)
        predictions = index.as_stored(asked.head[row], asked.rel[row], guess[row, column])
        rules = _linking(predictions, graph, seed, mining)
    return measured(rules, graph, seed, **mining)


def _in_proofs(teacher: Teacher, asked: Queries, graph: KnowledgeGraph) -> RuleBank:
    """The rules by which the `teacher` proves the tails of `asked`."""
    proofs = (proof for own in teacher.explain(*asked, top=_PROOFS) for proof in own)
    rules = dict.fromkeys(proof.rule for proof in proofs if proof.rule and proof.score > 0)
    return RuleBank.from_rules(list(rules), graph)[0]


def _linking(
    predictions: Tensor, graph: KnowledgeGraph, seed: int, mining: dict[str, Any]
) -> RuleBank:
    """What the miner finds if the `predictions` `[n, 3]` are facts, and its only examples."""
    believed = graph.replace(distinct_rows(torch.cat([graph.triples, predictions])))
    examples = graph.replace(predictions).contains(believed.triples).nonzero()[:, 0]
    settings = {"constants": False, "rules_per_relation": _CHAINS_OF_A_RELATION}
    rules = mine_bank(believed, facts=examples, seed=seed, **settings | mining)
    return RuleBank.on_all_sides(*rules[:4], rules.support, rules.confidence)


def _asked(
    teacher: Teacher | None, rules: RuleBank, queries: Queries, run: Run
) -> tuple[Counts, Tensor]:
    """The counts of as many `queries` as the memory and the time allow, and each answer's share
    `[answers]` of its query's target."""
    index, is_late = FactIndex.from_graph(run.graph), _timer(run, _FOR_ASKING)
    tree = rules.prefix_tree(index.num_relations)
    counter = Counter(index, tree, mild_passage(index, rules), _WALKS)
    counter.noted.update(("sampled", "skipped"))  # Most of these rules are never the student's.
    seconds = run.seconds((1 - _FOR_ASKING) * _FOR_CHOOSING)
    size = counter.queries_at_once(_QUERIES_AT_ONCE if seconds is None else _TIMED_QUERIES)
    in_time = math.inf if seconds is None else seconds * _ENTRIES_A_SECOND
    room, parts, targets = memory.at_once(_BYTES_OF_AN_ENTRY, in_time), [], []
    for start in range(0, len(queries.head), size):
        batch = queries.select(slice(start, start + size))
        parts.append(counts := counter(batch.head, batch.rel, batch.hide))
        target = (1 - _TEACHER_SHARE) * (batch.tail[counts.query] == counts.entity)
        guess, belief = _beliefs(teacher, batch, index)
        for entity, share in zip(guess.T, _TEACHER_SHARE * belief.T, strict=True):
            target += share[counts.query] * (entity[counts.query] == counts.entity)
        targets.append(target)
        counts.query.add_(start)
        if (room := room - len(counts.use)) <= 0 or is_late():
            break
    return Counts.join(parts), torch.cat(targets)
