"""The base of every group of settings."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from kgreason.errors import InputError, unknown_name


class Options(BaseModel):
    """Immutable, checked settings. They are read from a config file and saved with a model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Builds the settings, or raises an `InputError` that names the first wrong one."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            name = ".".join(str(part) for part in fault["loc"] if part not in ("int", "float"))
            if fault["type"] == "extra_forbidden":
                raise unknown_name("setting", name, cls.model_fields) from None
            raise InputError(f"the setting {name!r} is wrong: {fault['msg']}") from None

    @classmethod
    def extended(cls, keywords: Mapping[str, Any]) -> type[Self]:
        """A subclass with a setting for each of `keywords`, whose values are the defaults."""
        fields: dict[str, Any] = {
            # A default of 1 may well stand for any number.
            name: (int | float if type(default) is int else type(default), default)
            for name, default in keywords.items()
            if name not in cls.model_fields
        }
        return create_model(cls.__name__, __base__=cls, **fields) if fields else cls


def keywords_of(cls: type, base: type) -> dict[str, Any]:
    """The keywords that the constructor of `cls` adds to that of `base`, with their defaults.

    Only those count whose default is a number, a text or a truth value.
    """
    found: dict[str, Any] = {}
    for owner in cls.__mro__[: cls.__mro__.index(base)]:
        parameters = inspect.signature(owner.__init__).parameters.values()  # type: ignore[misc]
        own = {p.name: p.default for p in parameters if type(p.default) in (bool, int, float, str)}
        found = own | found
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    inherited = inspect.signature(base.__init__).parameters  # type: ignore[misc]
    return {name: default for name, default in found.items() if name not in inherited}
