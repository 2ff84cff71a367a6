"""The same ComplEx in kgreason and in PyKEEN."""

import logging

import torch

from kgreason.datasets import load_benchmark
from kgreason.models.kge import ComplEx

RANK = 100


def with_every_name(benchmark):
    """The graph, with a vector's place also for entities that only held-out facts have."""
    graph = load_benchmark(benchmark)
    names = graph.entity_names + graph.unseen_entities
    return graph.replace(entity_names=names, unseen_entities=[], num_nodes=len(names))


def whole_numbers(graph):
    """A ComplEx whose scores are exact in any order of summation, and which rules out nothing."""
    model = ComplEx(graph, dim=RANK).requires_grad_(False).eval()
    model.entity.random_(-15, 16)
    model.relation.random_(-15, 16)
    model.has_loops.fill_(True)
    return model


def pykeen_model(graph, *, inverses, **options):
    """PyKEEN's training triples, and its ComplEx."""
    from pykeen import models, triples

    for library in ("pykeen", "torch_max_mem"):
        logging.getLogger(library).setLevel(logging.ERROR)
    sizes = graph.num_entities, graph.num_relations
    factory = triples.CoreTriplesFactory(graph.triples, *sizes, create_inverse_triples=inverses)
    options = {"embedding_dim": RANK, "random_seed": 0} | options
    return factory, models.ComplEx(triples_factory=factory, **options)


@torch.no_grad()
def to_pykeen(ours):
    _, theirs = pykeen_model(ours.graph, inverses=True)
    relation = ours.relation.unflatten(0, (2, -1)).transpose(0, 1).flatten(0, 1)
    tables = theirs.entity_representations[0], theirs.relation_representations[0]
    for table, rows in zip(tables, (ours.entity, relation), strict=True):
        # PyKEEN puts each real part beside its imaginary one, and each relation beside its inverse.
        next(table.parameters()).copy_(torch.stack(rows.chunk(2, dim=1), dim=2).flatten(1))
    return theirs.eval()


@torch.no_grad()
def from_vectors(graph, entity, relation):
    """Our ComplEx with a peer's complex vectors: `[entities, dim]`, and `[R or 2R, dim]`."""
    if len(relation) == graph.num_relations:
        relation = torch.cat([relation, relation.conj()])
    else:
        relation = torch.cat([relation[::2], relation[1::2]])
    ours = ComplEx(graph, dim=entity.size(1))
    for table, rows in ((ours.entity, entity), (ours.relation, relation)):
        table.copy_(torch.cat([rows.real, rows.imag], dim=1))
    return ours
