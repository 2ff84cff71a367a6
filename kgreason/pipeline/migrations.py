"""Folders of earlier formats, brought up to the present one in memory."""

import json
from collections.abc import Callable

import safetensors.torch

from kgreason.data import NamedTriple, TypeFilter
from kgreason.pipeline.serial import as_json, restore_graph
from kgreason.utils import tensor_bytes

_NAMES_IN_1 = {"additive", "g-rcbm", "c-rcbm", "i-dcr", "r-cbm"}


def _from_1(parts: dict[str, bytes]) -> None:
    """Format 1 had a field for each kind of model, and no list of the added facts."""
    added: list[NamedTriple] = []
    if "evidence.json" in parts:  # The whole graph again, with the added facts at its end.
        trained, grown = restore_graph(parts), restore_graph(parts, "evidence")
        added = sorted(grown.named(grown.triples[trained.with_borrowed_facts().num_edges :]))
        edits = {
            "moved": [[*fact, "evidence"] for fact in added],
            "entities": grown.entity_names[trained.num_entities :],
            "labels": dict(sorted(grown.labels.items() - trained.labels.items())),
            "types": dict(sorted(grown.types_by_name().items() - trained.types_by_name().items())),
            "signatures": TypeFilter.signatures(grown),
        }
        parts["edits.json"] = as_json(edits)
    changes = [{"fact": fact, "action": "added"} for fact in added]
    parts["decisions.json"] = as_json({"changes": changes, "struck": [], "corrections": None})
    parts["origin.json"] = as_json({"source": None, "recipe": {}})
    if "model.json" not in parts:
        return
    old, rules = json.loads(parts["model.json"]), json.loads(parts.pop("rules.json"))
    tensors = safetensors.torch.load(parts["weights.safetensors"])
    model, teacher = old["student"] or old["walker"], old["teacher"]
    if old["walker"]:  # It was trained so. Today's defaults would expect other weights.
        model["options"] |= {"warm_start": 0.0, "optimizer": "adam"}
    teacher = teacher and teacher | {"classes": {}, "data": {}}
    if model is None:
        model, teacher = teacher, None
    else:
        is_own = old["student"] and model["name"] not in _NAMES_IN_1
        classes = {"layer": f"MODULE:{model['name']}"} if is_own else {}
        model |= {"classes": classes, "data": {"rules": rules}}
        if teacher is None and "teacher.calibration" in tensors:
            teacher = {"name": "teacher", "options": None, "checksum": None}
    parts["model.json"] = as_json({"model": model, "teacher": teacher})
    # Its calibration was of another kind. Left out, that is fitted again when it is first needed.
    parts["history.json"] = as_json({key: old[key] for key in ("history", "teacher_history")})
    parts["weights.safetensors"] = tensor_bytes(
        {"data/" * key.startswith("rules.") + key: value for key, value in tensors.items()}
    )


MIGRATIONS: dict[int, Callable[[dict[str, bytes]], None]] = {1: _from_1}
"""Each changes the parts of its version into those of the next. It may get the facts alone."""
