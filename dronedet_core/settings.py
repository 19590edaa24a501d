"""The base of every configuration: frozen, checked, and stored as JSON."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from dronedet_core.errors import InputError, first_problem


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A checked copy with some values replaced. Keys may be dotted: {"decoder.layers": 2}."""
        values = self.model_dump()
        for key, value in changes.items():
            *parents, name = key.split(".")
            section: Any = values
            for parent in parents:
                section = section.get(parent) if isinstance(section, dict) else None
            if not isinstance(section, dict) or name not in section:
                choices = ", ".join(section if isinstance(section, dict) else values)
                raise InputError(f"There is no setting {key!r}; choose from {choices}.")
            section[name] = value.model_dump() if isinstance(value, BaseModel) else value
        try:
            return self.model_validate(values)
        except ValidationError as error:
            raise InputError(f"Bad setting ({first_problem(error)}).") from error
