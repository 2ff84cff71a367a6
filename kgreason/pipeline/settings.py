"""Everything that `fit` can be told, from a preset, a file and its arguments."""

import tomllib
from collections.abc import Mapping
from typing import Any

import torch
from pydantic import Field

from kgreason.errors import InputError, unknown_name
from kgreason.io.text import StrPath, read_text
from kgreason.mining import MiningOptions
from kgreason.models.additive import AdditiveOptions
from kgreason.models.kge import EmbeddingOptions
from kgreason.models.students import StudentOptions
from kgreason.models.walker import WalkerOptions
from kgreason.utils import Options

Config = StrPath | Mapping[str, Any]

_PAPER_TEACHER = {
    "dim": 100,
    "objective": "logistic",
    "negatives": 2,
    "regularization": 0.0,
    "relation_prediction": 0.0,
    "optimizer": "adam",
    "learning_rate": 0.01,
}
_PAPER_STUDENT = {"hops": 2, "assume": 3, "update_embeddings": True}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"embedding": _PAPER_TEACHER, "student": _PAPER_STUDENT},
    "paper-teacher": {"embedding": _PAPER_TEACHER},
    "paper-student": {"student": _PAPER_STUDENT},
}

_SECTIONS: dict[str, type[Options]] = {
    "embedding": EmbeddingOptions,
    "mining": MiningOptions,
    "student": StudentOptions,
    "additive": AdditiveOptions,
    "walker": WalkerOptions,
}


class Settings(Options):
    """The top level of a config file. Each section holds only what differs from the defaults.

    Attributes:
        model: None leaves the choice to `fit`.
        teacher: None leaves the choice to the model.
        rules: a rule file, "published" or "mined"; None leaves the choice to the graph.
        distinct: whether the variables of given rules bind distinct entities; None keeps what
            each rule says.
    """

    model: str | None = None
    teacher: str | None = None
    rules: str | None = None
    distinct: bool | None = None
    preset: str | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    device: str = "cpu"
    embedding: dict[str, Any] = Field(default_factory=dict)
    mining: dict[str, Any] = Field(default_factory=dict)
    student: dict[str, Any] = Field(default_factory=dict)
    additive: dict[str, Any] = Field(default_factory=dict)
    walker: dict[str, Any] = Field(default_factory=dict)


def gather_settings(config: Config | None, **arguments: Any) -> Settings:
    """Arguments that are not None win over `config`, which wins over its preset."""
    given = {name: value for name, value in arguments.items() if value is not None}
    settings = Settings.checked(_checked_config(config or {}) | given)
    if settings.preset is None:
        return settings
    if settings.preset not in PRESETS:
        raise unknown_name("preset", settings.preset, PRESETS)
    preset = PRESETS[settings.preset]
    return settings.model_copy(
        update={name: values | getattr(settings, name) for name, values in preset.items()}
    )


def open_device(name: str | torch.device) -> torch.device:
    """The device called `name`, if this machine has it."""
    try:
        device = torch.device(name)
    except RuntimeError:
        raise unknown_name("device", str(name), ["cpu", "cuda", "cuda:0"]) from None
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"the device {str(name)!r} is not supported; use cpu or cuda")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"the device {str(name)!r} is not available on this machine")
    return device


def _checked_config(config: Config) -> dict[str, Any]:
    if isinstance(config, Mapping):
        settings = Settings.checked(config)
        for name, options in _SECTIONS.items():
            try:
                options.checked(getattr(settings, name))
            except InputError as error:
                raise InputError(f"in [{name}], {error}") from None
        return dict(config)
    text = read_text(config)
    try:
        return _checked_config(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{config}: this is not valid TOML: {error}") from None
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
