"""A field of `Inputs`, `Reading` or `Settings` that is also a flag, defined once.

The command line builds its options from these fields, and the viewer its forms.
"""

from typing import Any

from pydantic import BaseModel, Field


def flag(topic: str, description: str, label: str | None = None, **field: Any) -> Any:
    """Return a pydantic field that is None unless `field` gives another default.

    Args:
        topic: Its group. A command takes whole groups, so a new flag reaches all that need it.
        description: The help text.
        label: Its name on the viewer's page, if it appears there.
        field: More arguments for pydantic's `Field`.
    """
    options: dict[str, Any] = {"default": None} | field
    return Field(
        title=label, description=description, json_schema_extra={"topic": topic}, **options
    )


def flags_of(model: type[BaseModel], *topics: str) -> list[str]:
    """Return the names of the model's fields that have one of these topics."""
    wanted = [{"topic": topic} for topic in topics]
    return [name for name, field in model.model_fields.items() if field.json_schema_extra in wanted]
