"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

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
            name = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                raise unknown_name("setting", name, cls.model_fields) from None
            raise InputError(f"the setting {name!r} is wrong: {fault['msg']}") from None
