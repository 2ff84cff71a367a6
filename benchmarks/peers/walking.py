"""An epoch over the tail queries, extrapolated from the first steps of an untrained policy.

Both sides have Multi-Hop's sizes, and a soft reward from an untrained ComplEx.
"""

import sys
import tempfile
from pathlib import Path

import networkx
import torch

from benchmarks.peers.anyburl import named
from benchmarks.peers.contest import Entrant
from benchmarks.peers.training import Steps
from kgreason.datasets import load_benchmark
from kgreason.models.kge import ComplEx
from kgreason.models.walker import PAPER_SETTINGS, Walker

# Our options, and their names in Multi-Hop's settings.
_OPTIONS = {
    "hops": "num_rollout_steps",
    "batch_size": "train_batch_size",
    "rollouts": "num_rollouts",
    "dim": "history_dim",
    "layers": "history_num_layers",
    "dropout": "emb_dropout_rate",
    "max_actions": "bandwidth",
    "action_dropout": "action_dropout_rate",
    "entropy": "beta",
}


def settings(benchmark):
    """Those that Multi-Hop ships for `benchmark`, as text."""
    import src

    lines = (Path(src.__path__[0]).parent / f"configs/{benchmark}-rs.sh").read_text().splitlines()
    pairs = (line.strip().split("=") for line in lines if "=" in line)
    return {key: value.strip('"') for key, value in pairs}


class Ours(Steps):
    STEPS = 4

    def __init__(self, benchmark, device="cpu"):
        graph, theirs = load_benchmark(benchmark).to(device), settings(benchmark)
        options = {own: theirs[key] for own, key in _OPTIONS.items()}
        teacher = ComplEx(graph, dim=int(theirs["entity_dim"])).to(device)
        options |= {"variant": "multi-hop", "directions": "tails"}
        walker = Walker(graph, teacher, **PAPER_SETTINGS | options).to(device)
        super().__init__(walker, walker.training_queries())
        self.share /= graph.num_edges

    def quality(self):
        return f"{self.model.options.hops} hops, batches of {self.model.options.batch_size}"


class MultiHop(Entrant):
    name, warms_up = "Multi-Hop", False

    def __init__(self, benchmark, device="cpu"):
        graph = load_benchmark(benchmark)
        torch.Tensor.cuda = lambda tensor: tensor.to(device)  # It knows no other device.
        with tempfile.TemporaryDirectory() as folder:
            _write(graph, Path(folder))
            own = {"data_dir": folder, "model": "point.rs.complex", "gpu": "-1"}
            own["complex_state_dict_path"] = f"{folder}/complex.pt"
            sys.argv[1:] = [  # It reads them when it is imported.
                f"--{key}" if value == "True" else f"--{key}={value}"
                for key, value in (settings(benchmark) | own).items()
                if value != "False"
            ]
            from src import data_utils, experiments

            self.args = args = experiments.args
            experiments.process_data()
            indexes = [f"{folder}/{kind}2id.txt" for kind in ("entity", "relation")]
            tables = {
                f"kg.{kind}{part}_embeddings.weight": 0.1
                * torch.randn(len(data_utils.load_index(file)[0]), args.entity_dim)
                for kind, file in zip(("entity", "relation"), indexes, strict=True)
                for part in ("", "_img")
            }
            torch.save({"state_dict": tables}, args.complex_state_dict_path)
            self.model = experiments.construct_model(args).to(device).train()
            self.facts = data_utils.load_triples(f"{folder}/train.triples", *indexes)
        self.model.fn_kg.eval()
        trainable = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.Adam(trainable, args.learning_rate)
        self.share = args.train_batch_size / len(self.facts)

    def run(self):
        rows = torch.randint(len(self.facts), (self.args.train_batch_size,)).tolist()
        self.optimizer.zero_grad()
        self.model.loss([self.facts[row] for row in rows])["model_loss"].backward()
        if self.args.grad_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.args.grad_norm)
        self.optimizer.step()

    def quality(self):
        return f"{self.args.num_rollout_steps} hops, batches of {self.args.train_batch_size}"


def _write(graph, folder):
    """Multi-Hop's files, with no held-out facts. It prunes a hub's edges by PageRank."""
    facts = named(graph.triples)
    text = "".join(f"{head}\t{tail}\t{rel}\n" for head, rel, tail in facts)
    ranks = networkx.pagerank(networkx.DiGraph((head, tail) for head, _, tail in facts))
    files = {"raw.kb": text, "train.triples": text, "dev.triples": "", "test.triples": ""}
    files["raw.pgrk"] = "".join(f"{entity}:{rank}\n" for entity, rank in ranks.items())
    for name, content in files.items():
        (folder / name).write_text(content)
