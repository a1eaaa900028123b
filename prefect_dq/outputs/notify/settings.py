"""The settings of a built-in GX action. A variable's value is text, whatever it stands for."""

from collections.abc import Mapping
from typing import Any

from attrs import frozen

from prefect_dq.errors import ProjectError


@frozen(repr=False)
class Settings:
    action: Mapping[str, Any]

    def text(self, key: str) -> str:
        return "" if self.action.get(key) is None else str(self.action[key])

    def required(self, key: str) -> str:
        if not (value := self.text(key).strip()):
            raise ProjectError(f"It has no `{key}`. Add it to the checkpoint.")
        return value

    def items(self, key: str) -> list[str]:
        """A list, or text with commas."""
        given = self.action.get(key)
        parts = map(str, given) if isinstance(given, list) else self.text(key).split(",")
        return [part.strip() for part in parts if part.strip()]

    def flag(self, key: str) -> bool:
        word = self.text(key).strip().lower()
        if word not in ("true", "yes", "on", "1", "false", "no", "off", "0", ""):
            raise ProjectError(f"Its `{key}` is neither true nor false. Correct it.")
        return word in ("true", "yes", "on", "1")
