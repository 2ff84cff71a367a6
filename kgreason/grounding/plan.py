"""The order in which a rule's body is joined, given one end of its head."""

import logging
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from kgreason.data import FREE, KnowledgeGraph
from kgreason.logic import MAX_BODY_ATOMS, Rule, Term, Variable

logger = logging.getLogger(__name__)

# An operand is a slot (0 is the query's entity, k what step k reached), FREE or a constant.
# In place of a relation, SCAN reaches every entity, to start a disconnected part of a body.
SCAN = -1


def constant_operand(entity: int) -> int:
    return -2 - entity


class Step(NamedTuple):
    """Follows `rel` from `source`, to a given `target` or to a `FREE` one.

    Attributes:
        distinct: what is reached must differ from every earlier slot.
    """

    rel: int
    source: int
    target: int
    distinct: bool


class Plan(NamedTuple):
    """How one rule answers queries of one direction.

    Attributes:
        rel: the queries' directed relation.
        only_for: the one query entity that the rule's head admits, or −1 for all.
        distinct: as in the rule.
        answer: the operand that holds the answer in the end.
        step_of_atom: which step matches each body atom.
        avoid: entities that no variable may bind.
        variable_slots: the slots of the rule's variables.
    """

    rel: int
    only_for: int
    distinct: bool
    steps: tuple[Step, ...]
    answer: int
    step_of_atom: tuple[int, ...]
    avoid: tuple[int, ...]
    variable_slots: tuple[int, ...]

    @property
    def is_chain(self) -> bool:
        """Whether each step goes on from the last, and the last one reaches the answer."""
        goes_on = all(s.rel != SCAN and s[1:3] == (i, FREE) for i, s in enumerate(self.steps))
        return goes_on and self.only_for < 0 and self.answer == len(self.steps)


def obstacle(rule: Rule, entities: Container[str], relations: Container[str]) -> str | None:
    """Why `rule` cannot run on a graph with these names, or None if it can."""
    in_body = {term for atom in rule.body for term in atom.terms}
    if not rule.body:
        return "an empty body, which is a prior and proves nothing"
    if len(rule.body) > MAX_BODY_ATOMS:
        return f"more than {MAX_BODY_ATOMS} body atoms"
    if any(isinstance(term, Variable) and term not in in_body for term in rule.head.terms):
        return "a variable in the head that the body does not bind"
    if any(atom.relation not in relations for atom in (rule.head, *rule.body)):
        return "a relation that the graph does not have"
    if any(name not in entities for name in rule.constants):
        return "an entity that the graph does not have"
    return None


def runnable_rules(rules: Sequence[Rule], graph: KnowledgeGraph) -> list[Rule]:
    """The rules that can run on `graph`. The others are counted in a warning for each cause."""
    entities, relations = graph.entity_ids(), graph.relation_ids()
    by_obstacle = defaultdict(list)
    for rule in rules:
        by_obstacle[obstacle(rule, entities, relations)].append(rule)
    runnable = by_obstacle.pop(None, [])
    for cause, left_out in by_obstacle.items():
        logger.warning(
            "left out %d of %d rules for %s, such as %s",
            *(len(left_out), len(rules), cause, left_out[0]),
        )
    return runnable


def plan_rule(
    rule: Rule, entities: Mapping[str, int], relations: Mapping[str, int], *, inverse: bool
) -> Plan:
    """Plans `rule` for tail queries or, if `inverse`, for head queries.

    Atoms with both ends known come first, as they only filter; then those that go on from the
    latest variable, which keeps a chain in path order.
    """
    known, wanted = reversed(rule.head.terms) if inverse else rule.head.terms
    constants = {name: entities[name] for name in rule.constants}
    operand: dict[Term, int] = {name: constant_operand(own) for name, own in constants.items()}
    operand.setdefault(known, 0)
    steps: list[Step] = []
    step_of_atom: dict[int, int] = {}

    def urgency(position: int) -> tuple[int, int]:
        bound = [operand[term] for term in rule.body[position].terms if term in operand]
        return len(bound), max(bound, default=0)

    def add_step(rel: int, source: int, target: Term) -> None:
        is_new = target not in operand
        steps.append(Step(rel, source, operand.get(target, FREE), rule.distinct and is_new))
        operand.setdefault(target, len(steps))

    pending = list(range(len(rule.body)))
    while pending:
        pending.remove(position := max(pending, key=urgency) if pending[1:] else pending[0])
        head, relation, tail = rule.body[position]
        if head not in operand and tail not in operand:
            add_step(SCAN, 0, head)
        step_of_atom[position] = len(steps)
        if head in operand:
            add_step(relations[relation], operand[head], tail)
        else:
            add_step(relations[relation] + len(relations), operand[tail], head)

    return Plan(
        rel=relations[rule.head.relation] + inverse * len(relations),
        only_for=-1 if isinstance(known, Variable) else entities[known],
        distinct=rule.distinct,
        steps=tuple(steps),
        answer=operand[wanted],
        step_of_atom=tuple(step_of_atom[i] for i in range(len(rule.body))),
        avoid=tuple(constants.values()) if rule.distinct else (),
        variable_slots=tuple(slot for slot in operand.values() if slot >= 0),
    )
