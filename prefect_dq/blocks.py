"""The block that holds a gate's policy. Workers and the server import this module, so it stays light."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

from prefect.blocks.core import Block
from pydantic import BaseModel, Field, SecretStr, create_model, field_validator

from prefect_dq.model.errors import ProjectError
from prefect_dq.model.options import GATE_OPTIONS, OPTIONS, GateArguments


def _model_of_the_options() -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, option in (OPTIONS | GATE_OPTIONS).items():
        if option.in_block:
            kind: Any = list[SecretStr] if option.secret else option.plain
            fields[name] = (kind | None, Field(default=None, description=option.meaning))
    return create_model("PolicyFields", **fields)


if TYPE_CHECKING:

    class _Fields:
        """A checker cannot read fields that are made at run time."""

        def __getattr__(self, name: str) -> Any: ...
else:
    _Fields = _model_of_the_options()


class QualityPolicy(Block, _Fields):
    """Options for `quality_gate(config=...)`. A field that is set wins over the flow's code."""

    _block_type_name = "Quality Policy"
    _block_type_slug = "quality-policy"

    if TYPE_CHECKING:

        def __init__(self, *, context_root_dir: str | None = None, **fields: Unpack[GateArguments]) -> None: ...

    @field_validator("notify", mode="before", check_fields=False)
    @classmethod
    def _as_secrets(cls, given: object) -> object:
        """Prefect keeps a list of secrets safe, so each owner is written into its URLs, as OWNER=URL."""
        if not isinstance(given, Mapping):
            return given
        return [
            f"{owner}={url.get_secret_value() if isinstance(url, SecretStr) else url}"
            for owner, urls in given.items()
            for url in (urls if isinstance(urls, list | tuple) else [urls] * bool(urls))
        ]

    @classmethod
    def named(cls, name: str) -> Self:
        from prefect_dq.compat.prefect import call_sync

        try:
            block: Self = call_sync(cls.load, name.removeprefix("quality-policy/"))
        except ValueError:
            raise ProjectError(
                f"There is no QualityPolicy block {name!r}. Save one under that name, or give a .yml file."
            ) from None
        return block

    def options(self) -> dict[str, object]:
        # The UI saves an untouched list as an empty one.
        chosen = {
            name: value for name in type(self).model_fields if (value := getattr(self, name)) not in (None, [], "")
        }
        return chosen | ({"notify": [url.get_secret_value() for url in self.notify]} if self.notify else {})
