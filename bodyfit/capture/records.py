"""The base of everything that people type, in files or on the command line."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from bodyfit.capture.errors import InputError, unknown


def plain_key(key: str) -> str:
    """A key in lower case, with underscores for hyphens and spaces."""
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def lower_case(value: Any) -> Any:
    """Text stripped and in lower case. Any other value is left for validation to refuse."""
    return value.strip().lower() if isinstance(value, str) else value


class Record(BaseModel):
    """Immutable, validated fields. A key may be in any letter case, and an unknown one is refused with a hint."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        for key in fields:
            if plain_key(key) not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return {plain_key(key): value for key, value in fields.items()}

    @classmethod
    def checked(cls, fields: dict[str, Any]) -> Self:
        """Validate fields and make a record of them.

        Raises:
            InputError: It says where the first fault is.
        """
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])).removeprefix("layer.").removeprefix("traits.")
            message = fault["msg"].removeprefix("Value error, ")
            if fault["type"] not in ("value_error", "missing"):
                message = f"{message}, not {fault['input']!r}."
            raise InputError(f"{where}: {message}" if where else message) from None

    def changed(self, **fields: Any) -> Self:
        """A copy with other values, which are not checked."""
        return self.model_copy(update=fields)
