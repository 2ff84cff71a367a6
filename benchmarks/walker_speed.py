"""Times saved sce walkers. From the checkout: python -m benchmarks.walker_speed umls=DIR ...

An epoch is one pass over the tail queries, extrapolated from the median of timed batches.
"""

import argparse
import copy
import multiprocessing

import torch

import kgreason
from benchmarks.timing import medians, peak_gib
from kgreason.cli.text import table
from kgreason.data import Queries
from kgreason.models.kge import TransE
from kgreason.models.walker import STOP, Walker
from tests.models.walker.dense import DensePolicy

# Multi-Hop's own code on two cores of another CPU: seconds for an epoch, and queries a second.
MULTI_HOP = {
    "umls": (193, 45),
    "kinship": (524, 26),
    "wn18rr": (1162, 37),
    "fb15k-237": (17600, 3.9),
}
BEAM_QUERIES = 128
# A whole padded batch would not fit in memory.
DENSE_QUERIES = 8


def dense_loss(dense, batch, options):
    head, rel, tail, hide = (column.repeat_interleave(options.rollouts) for column in batch)
    history, here, moved, total = dense.start(head), head, head < 0, 0
    for step in range(1, options.hops + 1):
        last = step == options.hops
        relation, entity, log_prob = dense.actions(history, here, head, rel, hide, moved, last)
        chosen = (log_prob.exp() + 1e-12).multinomial(1)
        relation, here, log_prob = (x.gather(1, chosen)[:, 0] for x in (relation, entity, log_prob))
        total, moved = total + log_prob.clamp(min=-50), moved | (relation != STOP)
        if not last:
            history = dense.advance(history, relation, here)
    return -(total * (here == tail)).mean()


def measure(argument, repeats):
    torch.manual_seed(0)
    name, _, folder = argument.rpartition("=")
    sce = kgreason.load(folder).model
    graph, plain = sce.graph, copy.deepcopy(sce)
    plain.consistency = None
    # Few of its rollouts coincide, so an untrained policy is the slowest.
    fresh = Walker(graph, sce.teacher, embeddings=TransE(graph), **sce.options.model_dump())
    options = sce.options
    queries = Queries.from_triples(graph.triples, graph.num_relations, evidence=True)

    def draw(size):
        return queries.select(torch.randint(graph.num_edges, (size,)))

    def trainer(walker):
        optimizer = walker.train().optimizer()
        optimizer.param_groups[0]["lr"] = 0.0  # The same work, and the walker stays as it is.

        def step():
            optimizer.zero_grad()
            walker.loss(draw(options.batch_size)).backward()
            optimizer.step()

        return step

    steps = medians(repeats, trainer(fresh), trainer(sce), trainer(plain))
    first, epoch, plain_epoch = (step * graph.num_edges / options.batch_size for step in steps)
    (search,) = medians(repeats // 4 + 1, lambda: sce.eval().predict(*draw(BEAM_QUERIES)[:2]))
    peak = peak_gib()

    dense = DensePolicy(plain.eval())
    dense_step, dense_search = medians(
        repeats // 4 + 1,
        lambda: dense_loss(dense, draw(DENSE_QUERIES), options).backward(),
        torch.no_grad()(
            lambda: dense.search(*map(int, draw(1)[:2]), -1, options.hops, options.beam)
        ),
    )
    rate, theirs = BEAM_QUERIES / search, MULTI_HOP.get(name)
    return {
        "graph": name or folder,
        "first epoch, s": f"{first:.1f}",
        "epoch, s": f"{epoch:.1f}",
        "SC adds": f"{epoch / plain_epoch - 1:.0%}",
        "queries/s": f"{rate:.0f}",
        "peak GiB": f"{peak:.1f}",
        "dense epoch": f"{dense_step * graph.num_edges / DENSE_QUERIES:.0f}",
        "dense queries/s": f"{1 / dense_search:.0f}",
        "Multi-Hop ratios": f"{theirs[0] / epoch:.0f}, {rate / theirs[1]:.0f}" if theirs else "",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("walkers", nargs="+", metavar="[BENCHMARK=]DIR")
    parser.add_argument("--repeats", type=int, default=20)
    args = parser.parse_args()
    # A process for each graph, so that each has its own peak of memory.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = [pool.apply(measure, (name, args.repeats)) for name in args.walkers]
    print(table(list(rows[0]), [list(row.values()) for row in rows], "<" + ">" * 8))
