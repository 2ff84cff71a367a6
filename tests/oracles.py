"""Seeded random graphs and programs, and slow, obvious reasoning over them by name."""

import itertools
import random

import torch

from kgreason.data import KnowledgeGraph
from kgreason.io.rules import parse_rules
from kgreason.logic import Atom, Rule, Variable


def rules_of(text):
    return parse_rules(text, "a test")


def facts_of(text):
    """Facts written as "head relation tail", with commas between them."""
    return [tuple(fact.split()) for fact in text.split(",")]


def random_graph(seed, entities=6, relations=3, facts=14):
    rng = random.Random(seed)
    names, kinds = [f"e{i}" for i in range(entities)], [f"r{i}" for i in range(relations)]
    triples = [(rng.choice(names), rng.choice(kinds), rng.choice(names)) for _ in range(facts)]
    return KnowledgeGraph.from_triples(triples, entity_names=names, relation_names=kinds)


def random_program(seed, graph, size=5):
    """Safe rules with constants, repeated variables, branches, loose parts and recursion."""
    rng = random.Random(seed)
    variables = [Variable(name) for name in "XYAB"]

    def atom(terms):
        def term():
            return rng.choice(graph.entity_names if rng.random() < 0.12 or not terms else terms)

        return Atom(term(), rng.choice(graph.relation_names), term())

    rules = []
    for _ in range(size):
        body = tuple(atom(variables) for _ in range(rng.randint(1, 3)))
        bound = [term for term in variables if any(term in part.terms for part in body)]
        weight, distinct = round(rng.uniform(0.5, 0.95), 3), rng.random() < 0.4
        rules.append(Rule(atom(bound), body, weight, distinct))
    return rules


def all_queries(graph):
    entities, directed = torch.arange(graph.num_entities), torch.arange(2 * graph.num_relations)
    head, rel = torch.cartesian_prod(entities, directed).unbind(1)
    return head.contiguous(), rel.contiguous()


def asked_atom(graph, head, rel, tail):
    ends = (head, tail) if rel < graph.num_relations else (tail, head)
    return graph.atom(ends[0], rel % graph.num_relations, ends[1])


def ground_rules(rules, entities, true):
    """Each (rule number, head, body) whose body is in `true`, by trying every binding."""
    found = set()
    for number, rule in enumerate(rules):
        variables = [term for term in rule.terms if isinstance(term, Variable)]
        for values in itertools.product(entities, repeat=len(variables)):
            if rule.distinct and len({*values, *rule.constants}) < len(rule.terms):
                continue
            binding = dict(zip(variables, values, strict=True))
            head, *body = (
                Atom(binding.get(h, h), r, binding.get(t, t)) for h, r, t in (rule.head, *rule.body)
            )
            if all(atom in true for atom in body):
                found.add((number, head, tuple(body)))
    return found


def forward_chain(rules, entities, facts, hops, tnorm=min):
    """The truth of each atom after `hops` rounds, with each rule gated by its weight."""
    truth = dict.fromkeys(facts, 1.0)
    for _ in range(hops):
        updated = dict.fromkeys(facts, 1.0)
        for number, head, body in ground_rules(rules, entities, truth):
            value = rules[number].weight * tnorm([truth[atom] for atom in body])
            updated[head] = max(updated.get(head, 0), value)
        truth = {atom: value for atom, value in updated.items() if value > 0}
    return truth
