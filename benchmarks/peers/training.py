"""Training the path network, beside ULTRA and beside itself on one thread."""

from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, pad
from torch_geometric.data import Data

import kgreason
from benchmarks.peers.contest import Entrant
from kgreason.datasets import load_benchmark
from kgreason.models.paths import PathModel
from kgreason.ops.threads import threads_for_loops


def load_loops(graph, seconds=None, device="cpu"):
    """Keeps compiling off the clock of a fit of `graph`. Each width has loops of its own."""
    options = {"channels": PathModel.defaults(graph, seconds)["channels"]}
    kgreason.fit("demo", time=1, options=options, device=device, progress=False)


class _Serial:
    name = "one thread"

    def __init__(self, benchmark):
        torch.set_num_threads(1)
        super().__init__(benchmark)


class Steps(Entrant):
    """A run takes `STEPS` steps of `model`'s optimiser, on random batches of `queries`."""

    STEPS = 24

    def __init__(self, model, queries):
        self.model, self.queries, self.optimizer = model.train(), queries, model.optimizer()
        self.share = self.STEPS * model.options.batch_size

    def draw(self):
        rows = torch.randint(len(self.queries.head), (self.model.options.batch_size,))
        return self.queries.select(rows.to(self.queries.head.device))

    def run(self):
        for _ in range(self.STEPS):
            self.optimizer.zero_grad()
            self.model.loss(self.draw()).backward()
            if limit := self.model.options.clip_norm:
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), limit)
            self.optimizer.step()


class Ours(Steps):
    """The first steps of the default network."""

    def __init__(self, benchmark, device="cpu"):
        graph = load_benchmark(benchmark).to(device)
        model = PathModel(graph, **PathModel.defaults(graph))
        super().__init__(model, model.training_queries())

    def run(self):
        with threads_for_loops():
            super().run()

    def quality(self):
        own = self.model.options
        return f"{own.hops} hops, {own.channels} channels, a frontier of {own.frontier}"


class OneThread(_Serial, Ours):
    pass


class Ultra(Entrant):
    """One step with the model, the batch and the loss of its settings for a single graph."""

    name = "ULTRA"

    def __init__(self, benchmark, device="cpu"):
        import jinja2
        import yaml
        from ultra import models, tasks

        file = Path(models.__file__).parents[1] / "config/transductive/inference.yaml"
        config = yaml.safe_load(jinja2.Template(file.read_text()).render())
        self.task, self.share = config["task"], config["train"]["batch_size"]
        self.widths = config["model"]["entity_model"]["hidden_dims"]
        parts = (config["model"][part] for part in ("relation_model", "entity_model"))
        self.model = models.Ultra(*parts).to(device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), config["optimizer"]["lr"])

        graph = load_benchmark(benchmark)
        self.facts = graph.triples[:, [0, 2, 1]].to(device)
        data = Data(
            edge_index=torch.cat([graph.edge_index, graph.edge_index.flip(0)], dim=1),
            edge_type=torch.cat([graph.edge_type, graph.edge_type + graph.num_relations]),
            num_nodes=graph.num_entities,
            num_relations=2 * graph.num_relations,
        )
        self.data, self.sample = (
            tasks.build_relation_graph(data).to(device),
            tasks.negative_sampling,
        )

    def run(self):
        facts, task = self.facts[torch.randint(len(self.facts), (self.share,))], self.task
        batch = self.sample(self.data, facts, task["num_negative"], task["strict_negative"])
        scores = self.model(self.data, batch)
        wrong = (scores[:, 1:].detach() / task["adversarial_temperature"]).softmax(dim=1)
        target, weight = (pad(x, (1, 0), value=1) for x in (torch.zeros_like(wrong), wrong))
        self.optimizer.zero_grad()
        binary_cross_entropy_with_logits(scores, target, weight).backward()
        self.optimizer.step()

    def quality(self):
        return f"{len(self.widths)} hops, {self.widths[0]} channels, the whole graph"


class Fit(Entrant):
    """All of `kgreason.fit`, on a graph that is loaded already."""

    warms_up = False

    def __init__(self, benchmark):
        self.graph = load_benchmark(benchmark)
        load_loops(self.graph)

    def run(self):
        self.reasoner = kgreason.fit(self.graph, progress=False)

    def quality(self):
        return f"test MRR {self.reasoner.evaluate().mrr:.4f}"


class FitOnOneThread(_Serial, Fit):
    pass
