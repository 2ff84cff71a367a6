"""A reasoner as JSON and safetensors, and back."""

import copy
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from kgreason.data import KnowledgeGraph
from kgreason.errors import InputError
from kgreason.models import LinkPredictor, Saved, Teacher
from kgreason.models.registry import Model, ModelSource, find_model, is_built_in, model_of
from kgreason.utils import keywords_of, tensor_bytes

Parts = Mapping[str, bytes]
TeacherSource = Teacher | type[Teacher]

MODEL_PARTS = ("model.json", "weights.safetensors")
GRAPH_PARTS = ("graph.json", "graph.safetensors")

_TEACHER, _DATA, _TEACHER_DATA = "teacher.", "data/", "teacher-data/"
_GRAPH_LISTS = (
    "entity_names",
    "relation_names",
    "unseen_entities",
    "unseen_relations",
    "type_names",
    "borrowed_splits",
    "labels",
)


class Restored(NamedTuple):
    """A model, and the name of its teacher if that could not be restored."""

    model: LinkPredictor
    absent_teacher: str | None


def dump_graph(graph: KnowledgeGraph) -> dict[str, bytes]:
    """Two parts, with the names and with every dense tensor of `graph`."""
    tensors = {
        key: value
        for key, value in graph.items()
        if isinstance(value, Tensor) and value.layout == torch.strided
    }
    return {
        "graph.json": as_json({key: graph[key] for key in _GRAPH_LISTS if key in graph}),
        "graph.safetensors": tensor_bytes(tensors),
    }


def restore_graph(parts: Parts, name: str = "graph") -> KnowledgeGraph:
    tensors = safetensors.torch.load(parts[f"{name}.safetensors"])
    return KnowledgeGraph(**json.loads(parts[f"{name}.json"]) | tensors)


def dump_model(model: LinkPredictor) -> dict[str, bytes]:
    """Two parts, with the descriptions and with the tensors of `model` and its teacher."""
    if not _can_be_rebuilt(model):
        name = type(model).__name__
        raise InputError(
            f"this {name} cannot be saved: another library trained it, or its settings are "
            f"unknown because neither `fit` nor `{name}.create` made it"
        )
    tensors = dict(model.state_dict())
    described = {"model": _describe(model, tensors, _DATA), "teacher": None}
    if (teacher := model.teacher) is not None:
        own = _describe(teacher, tensors, _TEACHER_DATA)
        if own["classes"]:
            own["checksum"] = _checksum(teacher)
        if not _can_be_rebuilt(teacher):
            own["options"] = None
            for key in teacher.state_dict().keys() - {"calibration"}:
                del tensors[_TEACHER + key]
        described["teacher"] = own
    return {"model.json": as_json(described), "weights.safetensors": tensor_bytes(tensors)}


def restore_model(
    parts: Parts,
    graph: KnowledgeGraph,
    model: ModelSource | None,
    layer: type | None,
    teacher: TeacherSource | None,
) -> Restored:
    """Undoes `dump_model`. Nothing is imported: a user's classes come from the caller."""
    described, tensors = _read(parts)
    given = None if model is None and layer is None else find_model(model or layer)  # type: ignore[arg-type]
    chosen = _matching(described["model"], given and replace(given, layer=layer or given.layer))
    its_teacher = _teacher(described["teacher"], tensors, graph, teacher)
    weights = {
        k: v for k, v in tensors.items() if not k.startswith((_TEACHER, _DATA, _TEACHER_DATA))
    }
    absent = _wanted(described["teacher"]) if described["teacher"] and its_teacher is None else None
    try:
        built = _build(
            chosen, described["model"], graph, its_teacher, _under(_DATA, tensors), weights
        )
    except InputError as error:
        raise InputError(f"{error}: {absent}" if absent else str(error)) from None
    return Restored(built, absent)


def restore_teacher(parts: Parts, graph: KnowledgeGraph) -> LinkPredictor:
    """The teacher alone, which needs no class of its student's; else the model itself."""
    described, tensors = _read(parts)
    if described["teacher"] is None:
        return restore_model(parts, graph, None, None, None).model
    if (teacher := _teacher(described["teacher"], tensors, graph, None)) is None:
        raise InputError(f"this was saved without its teacher, {_wanted(described['teacher'])}")
    return teacher


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Turns whatever is wrong with the parts of the folder `source` into a message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (LookupError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{source}: the model's parts do not fit together: {cause}") from error


def as_json(value: Any) -> bytes:
    return json.dumps(value).encode()


def _read(parts: Parts) -> tuple[dict[str, Any], dict[str, Tensor]]:
    return json.loads(parts["model.json"]), safetensors.torch.load(parts["weights.safetensors"])


def _can_be_rebuilt(model: LinkPredictor) -> bool:
    recorded = keywords_of(type(model), LinkPredictor).keys() <= dict(model.options).keys()
    return recorded and not getattr(model, "is_foreign", False)


def _describe(instance: LinkPredictor, tensors: dict[str, Tensor], prefix: str) -> dict[str, Any]:
    """The tensors of its `saved_data` join `tensors`, under `prefix`."""
    model, data = model_of(instance), instance.saved_data()
    tensors |= {prefix + key: value for key, value in data.items() if isinstance(value, Tensor)}
    fixed = set() if is_built_in(model.cls) else instance.fixed_options
    return {
        "name": model.name,
        "classes": _own_classes(model),
        # Defaults are written out too, so that a change of them leaves saved models alone.
        "options": instance.options.model_dump(mode="json", exclude=fixed),
        "data": {key: value for key, value in data.items() if not isinstance(value, Tensor)},
    }


def _own_classes(model: Model) -> dict[str, str]:
    """The classes that a loader must bring, each as `module:Class`."""
    classes = {"model": None if is_built_in(model.cls) else model.cls, "layer": model.layer}
    paths = {role: f"{cls.__module__}:{cls.__name__}" for role, cls in classes.items() if cls}
    return {} if model.is_registered else paths


def _matching(saved: dict[str, Any], given: Model | None) -> Model:
    """The saved model, if `given` is that. Classes are matched by name, as modules move."""

    def names(classes: dict[str, str]) -> dict[str, str]:
        return {role: path.rpartition(":")[2] for role, path in classes.items()}

    if not saved["classes"]:
        model = find_model(saved["name"])
        if given is None or (given.cls, given.layer) == (model.cls, model.layer):
            return model
        raise InputError(f"this is a saved {model.name}, not {given.name}; name no model or layer")
    if given is not None and names(_own_classes(given)) == names(saved["classes"]):
        return given
    path = next(iter(saved["classes"].values()))
    layer = names(saved["classes"]).get("layer", saved["name"])
    raise InputError(
        f"this is a saved {saved['name']}"
        + f" with the layer {layer}" * (layer != saved["name"])
        + (", which is not part of kgreason" if given is None else f", not {given.name}")
        + f"; pass that class as `model` to kgreason.load, or give --model {path}"
    )


def _teacher(
    saved: dict[str, Any] | None,
    tensors: dict[str, Tensor],
    graph: KnowledgeGraph,
    given: TeacherSource | None,
) -> LinkPredictor | None:
    """The saved teacher, which `given` must be. None if its class or its weights are missing."""
    if saved is None:
        if given is not None:
            raise InputError("this model has no teacher, so it takes none")
        return None
    if not (given is None or isinstance(given, type | Teacher)):
        raise InputError(f"a {type(given).__name__} is no teacher; it was {_wanted(saved)}")
    weights = _under(_TEACHER, tensors)
    cls: type = given if isinstance(given, type) else type(given)
    if saved["options"] is not None and not (saved["classes"] and isinstance(given, Teacher)):
        if given is None and saved["classes"]:
            return None
        if given is not None and find_model(cls).name != saved["name"]:
            raise InputError(f"the teacher was {_wanted(saved)}, not {cls.__name__}")
        chosen = find_model(saved["name"] if given is None else cls)
        own = _build(chosen, saved, graph, None, _under(_TEACHER_DATA, tensors), weights)
        if isinstance(given, Teacher) and _checksum(given) != _checksum(own):
            raise InputError(f"the teacher was another {saved['name']}, which is saved here")
        return own
    if given is None:
        return None
    if isinstance(given, type) or saved["checksum"] not in (None, _checksum(given)):
        raise InputError(f"the teacher was {_wanted(saved)}, and this {cls.__name__} is not it")
    if given.graph.entity_names != graph.entity_names:
        raise InputError("that teacher was trained on a graph with other entities")
    teacher = copy.deepcopy(given).to(graph.device)
    teacher.load_state_dict(teacher.state_dict() | weights)
    return teacher


def _wanted(teacher: dict[str, Any]) -> str:
    return f"the {teacher['name']} that it was fitted with"


def _build(
    model: Model,
    saved: dict[str, Any],
    graph: KnowledgeGraph,
    teacher: LinkPredictor | None,
    data: dict[str, Tensor],
    weights: dict[str, Tensor],
) -> LinkPredictor:
    data = saved["data"] | {key: value.to(graph.device) for key, value in data.items()}
    with torch.random.fork_rng(devices=[]):  # Building a model draws its initial weights.
        built = model.cls.restore(
            Saved(graph, dict(saved["options"]), model.layer, teacher, data, weights)
        )
    built.load_state_dict(weights | (teacher.state_dict(prefix=_TEACHER) if teacher else {}))
    return built.to(graph.device)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): value for k, value in tensors.items() if k.startswith(prefix)}


def _checksum(teacher: LinkPredictor) -> str:
    """Of the weights alone: `fit` calibrates a copy."""
    digest = hashlib.sha256(type(teacher).__name__.encode())
    for key, value in sorted(teacher.state_dict().items()):
        if key != "calibration":
            digest.update(value.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()
