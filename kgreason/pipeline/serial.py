"""A graph and its model as JSON and safetensors, and back."""

import copy
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from kgreason.data import KnowledgeGraph, RuleBank
from kgreason.discovery import Calibration
from kgreason.errors import InputError
from kgreason.logic import Rule
from kgreason.models import LinkPredictor, Teacher
from kgreason.models.additive import ADDITIVE, AdditiveStudent
from kgreason.models.kge import EMBEDDING_MODELS, TransE
from kgreason.models.students import STUDENT_LAYERS, Student
from kgreason.models.walker import Walker
from kgreason.nn import RuleConv
from kgreason.training import Epoch
from kgreason.utils import tensor_bytes

_NAMES: dict[type, str] = {cls: name for name, cls in (EMBEDDING_MODELS | STUDENT_LAYERS).items()}
_NAMES[AdditiveStudent] = ADDITIVE
_GRAPH_TENSORS = (
    "edge_index",
    "edge_type",
    "valid_triples",
    "test_triples",
    "entity_type",
    "known_signatures",
)
_GRAPH_LISTS = (
    "entity_names",
    "relation_names",
    "unseen_entities",
    "unseen_relations",
    "type_names",
    "borrowed_splits",
    "labels",
)


class Saved(NamedTuple):
    """The arguments of a `Reasoner`; `evidence` is None unless facts were added."""

    graph: KnowledgeGraph
    model: LinkPredictor
    history: list[Epoch]
    teacher_history: list[Epoch]
    calibration: Calibration | None
    evidence: KnowledgeGraph | None


def model_name(model: LinkPredictor) -> str:
    """The name on the command line, or the class's name if it is not one of the package's."""
    if isinstance(model, Walker):
        return model.options.variant
    cls = type(model.layer) if isinstance(model, Student) else type(model)
    return _NAMES.get(cls, cls.__name__)


def dump(saved: Saved) -> dict[str, bytes]:
    model = saved.model
    weights, rules = model.state_dict(), []
    description: dict[str, Any] = {"student": None, "walker": None, "teacher": None}
    teacher: LinkPredictor | None = model
    if isinstance(model, Student):
        teacher, rules = model.teacher, model.rules
        description["student"] = _describe(model)
    elif isinstance(model, AdditiveStudent):
        teacher, description["student"] = model.teacher, _describe(model)
        weights |= {f"rules.{name}": column for name, column in model.rules._asdict().items()}
    elif isinstance(model, Walker):
        teacher, description["walker"] = model.teacher, _describe(model)
    elif type(model) not in _NAMES:
        raise InputError(f"a {type(model).__name__} cannot be saved as a reasoner")
    if teacher is not None and type(teacher) in _NAMES:
        description["teacher"] = _describe(teacher)
    else:  # Another library's model is for that library to save.
        weights = {
            key: value
            for key, value in weights.items()
            if not key.startswith("teacher.") or key == "teacher.calibration"
        }
    record = {
        "history": saved.history,
        "teacher_history": saved.teacher_history,
        "calibration": saved.calibration and saved.calibration.model_dump(),
    }
    parts = {
        "model.json": _json(description | record),
        "rules.json": _json([rule.to_json() for rule in rules]),
        "weights.safetensors": tensor_bytes(weights),
    }
    for name, graph in (("graph", saved.graph), ("evidence", saved.evidence)):
        if graph is not None:
            parts[f"{name}.json"] = _json({key: graph[key] for key in _GRAPH_LISTS if key in graph})
            tensors = {key: graph[key] for key in _GRAPH_TENSORS if key in graph}
            parts[f"{name}.safetensors"] = tensor_bytes(tensors)
    return parts


def restore(
    parts: Mapping[str, bytes],
    source: str,
    device: torch.device,
    layer: type[RuleConv] | None,
    teacher: Teacher | None,
    *,
    teacher_only: bool = False,
) -> Saved:
    """Undoes `dump`. Messages call the folder `source`."""
    try:
        description = json.loads(parts["model.json"])
        history, teacher_history = (
            [Epoch(*epoch) for epoch in description[key]] for key in ("history", "teacher_history")
        )
        calibration = description["calibration"] and Calibration.checked(description["calibration"])
        rules = [Rule.from_json(rule) for rule in json.loads(parts["rules.json"])]
        graph, evidence = graphs(parts)
        graph, evidence = graph.to(device), None if evidence is None else evidence.to(device)
        weights = safetensors.torch.load(parts["weights.safetensors"])
        if teacher_only and (description["student"] or description["walker"]):
            description["student"] = description["walker"] = None
            own = (key for key in weights if key.startswith("teacher."))
            weights = {key.removeprefix("teacher."): weights[key] for key in own}
        with torch.random.fork_rng(devices=[]):  # Building a model draws its initial weights.
            model = _build(description, graph, rules, weights, layer, teacher)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{source}: the model's parts do not fit together: {cause}") from error
    return Saved(graph, model, history, teacher_history, calibration, evidence)


def graphs(parts: Mapping[str, bytes]) -> tuple[KnowledgeGraph, KnowledgeGraph | None]:
    """The graph as it was split for training, and the evidence if facts were added."""

    def read(name: str) -> KnowledgeGraph:
        tensors = safetensors.torch.load(parts[f"{name}.safetensors"])
        return KnowledgeGraph(**json.loads(parts[f"{name}.json"]) | tensors)

    try:
        return read("graph"), read("evidence") if "evidence.json" in parts else None
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise InputError(f"the saved graph is damaged: {error}") from error


def _build(
    description: dict[str, Any],
    graph: KnowledgeGraph,
    rules: list[Rule],
    weights: dict[str, Tensor],
    layer: type[RuleConv] | None,
    teacher: Teacher | None,
) -> LinkPredictor:
    if saved := description["teacher"]:
        teacher = EMBEDDING_MODELS[saved["name"]](graph, **saved["options"])
    elif teacher is None:
        weights.pop("teacher.calibration", None)
    elif teacher.graph.entity_names != graph.entity_names:
        raise InputError("that teacher was trained on a graph with other entities")
    else:
        teacher = copy.deepcopy(teacher).to(graph.device)
        weights = teacher.state_dict(prefix="teacher.") | weights

    model: LinkPredictor
    if (saved := description["student"]) and saved["name"] == ADDITIVE:
        bank = RuleBank(*(weights.pop(f"rules.{name}") for name in RuleBank._fields))
        model = AdditiveStudent(graph, bank, teacher, **saved["options"])
    elif saved:
        layer = STUDENT_LAYERS.get(saved["name"], layer)
        if layer is None:
            raise InputError(
                f"the layer {saved['name']!r} is not part of kgreason; "
                "in Python, pass its class as `layer` to kgreason.load"
            )
        model = Student(graph, rules, teacher, layer, **saved["options"])
    elif saved := description["walker"]:
        # The weights have the real vectors; these only give the tables their shapes.
        model = Walker(graph, teacher, embeddings=TransE(graph, dim=1), **saved["options"])
    elif teacher is None:
        raise InputError("this reasoner was saved without its teacher")
    else:
        model = teacher
    model.load_state_dict(weights)
    return model


def _describe(model: LinkPredictor) -> dict[str, Any]:
    # Every option is written out, so that a change of the defaults leaves saved models alone.
    return {"name": model_name(model), "options": model.options.model_dump()}


def _json(value: Any) -> bytes:
    return json.dumps(value).encode()
