"""A file for each model of a run, from which its training goes on exactly where it stopped."""

import hashlib
import json
import logging
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.io.atomic import write_output
from kgreason.training.budget import Budget
from kgreason.training.state import Epoch, TrainingState
from kgreason.utils import tensor_bytes

logger = logging.getLogger(__name__)

_FORMAT = "kgreason-checkpoint-1"


class Checkpoint:
    """The file `path`, for the training that starts from `state` and torch's random state."""

    def __init__(self, path: Path, state: TrainingState, graph: KnowledgeGraph) -> None:
        self.path, self.state, self.device = path, state, graph.device
        model = state.model
        # Equal starts make equal runs, whatever files and flags they came from.
        settings = (
            model.options.model_dump_json(),
            str(getattr(model, "rules", "")),
            self.device.type,
            state.budget is None,
        )
        facts = {"train": graph.triples, "valid": graph.valid_triples}
        self.run = _sum(model.state_dict() | facts | self._random_state(), repr(settings))

    def start(self, *, resume: bool) -> None:
        """Loads the file, if there is one, or else says that it will be replaced."""
        if not os.path.lexists(self.path):
            return
        try:
            with safe_open(self.path, "pt") as file:
                notes = file.metadata() or {}
            content = safetensors.torch.load(self.path.read_bytes()) if resume else {}
        except (OSError, SafetensorError):
            notes = {}
        if notes.get("format") != _FORMAT or (
            resume and notes["sum"] != _sum(content, notes["progress"])
        ):
            raise InputError(f"{self.path}: this is damaged, or no checkpoint; move or delete it")
        if not resume:
            logger.warning("%s: starting again; --resume would go on from there", self.path)
        elif notes["run"] != self.run:
            raise InputError(
                f"{self.path} is from a run with other facts, rules, settings or another seed; "
                "repeat that command, or start again without --resume"
            )
        else:
            self._load(content, notes)

    def save(self) -> None:
        state, optimizer = self.state, self.state.optimizer.state_dict()
        groups = {"weights": state.weights(), "best": state.best, "random": self._random_state()}
        groups["average"] = state.average.state_dict()
        groups |= {str(number): values for number, values in optimizer["state"].items()}
        content = {f"{g}/{key}": value for g in groups for key, value in groups[g].items()}
        progress = state.history, state.steps, state.budget and astuple(state.budget)
        notes = {"format": _FORMAT, "run": self.run, "progress": json.dumps(progress)}
        write_output(
            self.path, tensor_bytes(content, notes | {"sum": _sum(content, notes["progress"])})
        )

    def delete(self) -> None:
        with suppress(OSError):  # The folder goes with its last file.
            self.path.unlink()
            self.path.parent.rmdir()

    def _load(self, content: dict[str, Tensor], notes: dict[str, str]) -> None:
        state = self.state
        groups: dict[str, Any] = defaultdict(dict)
        for name, value in content.items():
            group, _, key = name.partition("/")
            groups[group][key] = value.clone()
        history, state.steps, budget = json.loads(notes["progress"])
        state.history, state.best = [Epoch(*epoch) for epoch in history], groups["best"]
        state.budget = budget and Budget(*budget)
        state.average.load_state_dict(groups["average"])
        state.set_weights(groups["weights"])
        moments = {int(group): values for group, values in groups.items() if group.isdigit()}
        state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})
        torch.set_rng_state(groups["random"]["cpu"])
        if self.device.type == "cuda":
            torch.cuda.set_rng_state(groups["random"]["cuda"], self.device)
        logger.info("%s: resuming after epoch %d", self.path.stem, len(history))

    def _random_state(self) -> dict[str, Tensor]:
        on_gpu = self.device.type == "cuda"
        own = {"cuda": torch.cuda.get_rng_state(self.device)} if on_gpu else {}
        return {"cpu": torch.get_rng_state()} | own


def _sum(content: dict[str, Tensor], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for key, value in sorted(content.items()):
        digest.update(f"{key}{list(value.shape)}".encode())
        digest.update(value.detach().cpu().numpy().ravel().data)
    return digest.hexdigest()
