"""Says which setting is wrong and how to put it right, without quoting its value."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

Location = tuple[str, ...]
ANY = "*"  # Stands for a name that the user chooses, or a place in a list.

_MESSAGES = {
    "missing": "is missing; add it",
    "union_tag_not_found": 'needs channel = "wechat" or channel = "alipay"',
    "union_tag_invalid": 'needs channel = "wechat" or channel = "alipay"',
    "string_type": "must be text; put it in quotes",
}


def locations(annotation: Any, above: Location = ()) -> Iterator[Location]:
    """Where each setting of a model stands in the file."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (*above, name)
            yield from locations(field.annotation, (*above, name))
        return
    nested = get_origin(annotation) in (dict, list, tuple)
    for argument in get_args(annotation):
        yield from locations(argument, (*above, ANY) if nested else above)


def describe(error: ErrorDetails, model: type[BaseModel]) -> str:
    location = tuple(str(step) for step in error["loc"] if step != "[key]")
    if location[:1] == ("accounts",) and len(location) > 2:
        location = location[:2] + location[3:]  # Drops the channel, which pydantic adds.
    if error["type"] == "extra_forbidden":
        message = f"is not a setting; {_advice(location, set(locations(model)))}"
    else:
        message = _MESSAGES.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{'.'.join(location)}: {message}" if location else message


def _advice(unknown: Location, known: set[Location]) -> str:
    *table, name = unknown
    siblings = sorted(
        place[-1]
        for place in known
        if len(place) == len(unknown)
        and all(step in (ANY, given) for step, given in zip(place, table, strict=False))
    )
    if name in siblings:
        return "it belongs to the other channel"
    if homes := sorted((place[:-1] for place in known if place[-1] == name), key=len):
        home = ".".join(homes[0]).replace(ANY, "NAME")
        return f"move it under [{home}]" if home else "move it above the first [table]"
    if close := get_close_matches(name, siblings, n=1):
        return f"did you mean {close[0]}?"
    return "remove it"
