"""The models by name. Adding one to the package is adding its line to `MODELS`."""

from dataclasses import dataclass, field
from typing import Any

import torch

from kgreason import nn
from kgreason.errors import InputError, unknown_name
from kgreason.models.adapters import PathTeacher
from kgreason.models.additive import AdditiveStudent
from kgreason.models.base import LinkPredictor
from kgreason.models.kge import EMBEDDING_MODELS
from kgreason.models.paths import NBFNet, PathModel
from kgreason.models.paths.neural_lp import NeuralLP
from kgreason.models.students import Student
from kgreason.models.teacher import Teacher
from kgreason.models.walker import PAPER_SETTINGS, VARIANTS, Walker

ModelSource = str | type[torch.nn.Module]


@dataclass(frozen=True)
class Model:
    """A model's class, the layer that it hosts, and the settings that its name stands for."""

    cls: type[LinkPredictor]
    layer: type[torch.nn.Module] | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_registered(self) -> bool:
        return self in MODELS.values()

    @property
    def name(self) -> str:
        """The name in `MODELS`, or else that of the user's class."""
        own = self.layer if self.layer and is_built_in(self.cls) else self.cls
        return next((name for name, model in MODELS.items() if model == self), own.__name__)


MODELS: dict[str, Model] = {
    "paths": Model(PathModel, nn.PathConv),
    "nbfnet": Model(NBFNet, nn.NBFConv),
    "neural-lp": Model(NeuralLP, NeuralLP.layer_class),
    "additive": Model(AdditiveStudent),
    "g-rcbm": Model(Student, nn.GatedConv),
    "c-rcbm": Model(Student, nn.ContextualConv),
    "i-dcr": Model(Student, nn.DCRConv),
    "r-cbm": Model(Student, nn.RelationalConv),
    **{name: Model(Walker, options={"variant": name}) for name in VARIANTS},
    **{name: Model(cls) for name, cls in EMBEDDING_MODELS.items()},
}

TEACHERS: dict[str, Model] = {
    **{name: model for name, model in MODELS.items() if issubclass(model.cls, Teacher)},
    "paths": Model(PathTeacher, nn.PathConv),
}
"""The teachers that `fit` can train, by name."""

DEFAULT_MODELS = ("paths", "additive", "g-rcbm")
"""`fit` trains the first of these that can use the rules, the teacher and the settings given."""

_PAPER_TEACHER = {
    "dim": 100,
    "objective": "logistic",
    "negatives": 1,  # A fact is asked both ways, so it has two corruptions.
    "batch_size": 512,
    "patience": 40,
    "reciprocal": False,
    "initial_scale": 0.03,
    "regularization": 0.0,
    "relation_prediction": 0.0,
    "optimizer": "adam",
    "learning_rate": 0.01,
}
_PAPER_STUDENT = {"hops": 2, "assume": 3, "update_embeddings": True, "learning_rate": 0.01}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {"embedding": _PAPER_TEACHER, "student": _PAPER_STUDENT},
    "paper-teacher": {"embedding": _PAPER_TEACHER},
    "paper-student": {"student": _PAPER_STUDENT},
    "paper-walker": {"walker": PAPER_SETTINGS},
}


def is_built_in(cls: type) -> bool:
    return any(cls is model.cls for model in MODELS.values())


def find_model(source: ModelSource) -> Model:
    """The model of a name, of a `LinkPredictor` subclass, or of a layer's class."""
    if isinstance(source, str):
        if source not in MODELS:
            raise unknown_name("model", source, MODELS)
        return MODELS[source]
    hosts: dict[type, type[LinkPredictor]] = {
        model.cls.hosts: model.cls for model in reversed(MODELS.values()) if model.cls.hosts
    }
    if isinstance(source, type):
        if issubclass(source, LinkPredictor):
            own = Model(source, source.layer_class)
            return next(
                (m for m in MODELS.values() if (m.cls, m.layer) == (source, own.layer)), own
            )
        for base in source.__mro__:
            if base in hosts:
                registered = (model for model in MODELS.values() if model.layer is source)
                return next(registered, Model(hosts[base], source))
    bases = " or ".join(base.__name__ for base in (LinkPredictor, *hosts))
    given = source.__name__ if isinstance(source, type) else f"a {type(source).__name__} object"
    raise InputError(f"`model` must be a name or a subclass of {bases}, not {given}")


def model_of(instance: LinkPredictor) -> Model:
    """The model of which this is an instance. A subclass is never taken for its parent."""
    own, options = Model(type(instance), instance.layer_class), dict(instance.options)
    for model in MODELS.values():
        if (model.cls, model.layer) == (own.cls, own.layer) and all(
            options.get(name) == value for name, value in model.options.items()
        ):
            return model
    return own
