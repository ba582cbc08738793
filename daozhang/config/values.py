"""Kinds of value that settings share."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SecretStr,
    StringConstraints,
    ValidationInfo,
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def _fetch(value: Any, info: ValidationInfo) -> Any:
    """A secret is written in place, as `{file = "path"}` or as `{env = "NAME"}`."""
    match value:
        case {"file": str(name)}:
            path = Path((info.context or {}).get("directory", ".")) / Path(name).expanduser()
            try:
                return path.read_text(encoding="utf-8-sig").strip()
            except (OSError, UnicodeDecodeError) as error:
                raise ValueError(f"cannot read {path} as text: {error}") from None
        case {"env": str(name)}:
            if not os.environ.get(name):
                raise ValueError(f"the environment variable {name} is not set")
            return os.environ[name]
        case dict():
            raise ValueError('write it in place, as {file = "path"} or as {env = "NAME"}')
    return value


Secret = Annotated[SecretStr, BeforeValidator(_fetch)]
BaseUrl = Annotated[
    str, StringConstraints(pattern=r"^https?://[^\s?#]+$"), AfterValidator(lambda u: u.rstrip("/"))
]
