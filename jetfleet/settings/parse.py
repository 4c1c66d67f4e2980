"""From merged inventory data to typed settings, or to errors that say where and how to fix them."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic_core import ErrorDetails

from jetfleet.errors import InventoryError
from jetfleet.host_data import KEY
from jetfleet.settings.merge import Located, place_of, refuse_unreadable
from jetfleet.settings.schema import HostSettings, ServiceSettings, Settings
from jetfleet.settings.secrets import Concealed
from jetfleet.settings.values import Options

M = TypeVar("M", bound=BaseModel)

WANTED = {
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "model_attributes_type": "a mapping of keys to values",
    "tuple_type": "a list",
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "greater_than_equal": "at least {ge}",
    "less_than_equal": "at most {le}",
    "greater_than": "more than {gt}",
    "less_than": "less than {lt}",
    "float_parsing": "a number",
    "bool_parsing": "true or false",
    "too_short": "at least one entry",
    "literal_error": "{expected}",
}


class Checker(Generic[M]):
    """Validates merged data against a model."""

    def __init__(self, model: type[M], runtimes: Collection[str] = ()) -> None:
        self.model, self.runtimes = model, runtimes

    def check(self, data: Located, key: str, folder: Path) -> M:
        refuse_unreadable(data[key], data.places[key], key)
        try:
            return self.model.model_validate(data[key], context={"folder": folder})
        except ValidationError as error:
            raise InventoryError("\n".join(self._explain(problem, data, key) for problem in error.errors())) from None

    def _explain(self, error: ErrorDetails, data: Located, key: str) -> str:
        parts = list(error["loc"])
        runtime = parts.pop(2) if parts[:1] == ["services"] and parts[2:3] and parts[2] in self.runtimes else None
        path = [key, *(part for part in parts if not str(part).startswith("["))]
        if error["type"].startswith("union_tag"):
            path.append("runtime")
        return f"{place_of(data, path)}: {'.'.join(map(str, path))} {self._complaint(error, path, runtime)}"

    def _complaint(self, error: ErrorDetails, path: list[Any], runtime: object) -> str:
        kind, context, found = error["type"], error.get("ctx", {}), error["input"]
        given = found.get("runtime") if kind.startswith("union_tag") and isinstance(found, dict) else found
        if isinstance(given, Concealed) and kind != "extra_forbidden":
            return _why_not(given)
        if kind == "extra_forbidden":
            return f"is not a setting. {_suggestion(path[-1], self._keys_at(path[1:-1], runtime))}"
        if kind == "union_tag_invalid":
            otherwise = " If it is a plugin's, install the plugin where jetfleet is installed."
            suggestion = _suggestion(context["tag"], self.runtimes, otherwise)
            return f"is {context['tag']!r}, which is not a runtime. {suggestion}"
        if kind == "union_tag_not_found":
            return f"is missing. {_suggestion('', self.runtimes)}"
        if kind == "missing":
            return "is missing, and has no default."
        if kind == "value_error":
            return f"{context['error']}."
        shown = "a mapping" if isinstance(found, dict) else "a list" if isinstance(found, list) else repr(found)
        return (
            f"is {shown}; wanted {WANTED[kind].format(**context)}."
            if kind in WANTED
            else f"is {shown}: {error['msg']}."
        )

    @cached_property
    def _schema(self) -> dict[str, Any]:
        return self.model.model_json_schema()

    def _keys_at(self, path: list[Any], runtime: object) -> list[str]:
        schema = self._schema

        def section(node: dict[str, Any]) -> dict[str, Any]:
            if "discriminator" in node:
                return section({"$ref": node["discriminator"]["mapping"][runtime]})
            if "$ref" in node:
                return section(schema["$defs"][node["$ref"].rpartition("/")[2]])
            options = [option for option in node.get("anyOf", node.get("oneOf", [])) if "$ref" in option]
            return section(options[0]) if options else node

        node = schema
        for key in path:
            node = section(
                node["properties"][key] if "properties" in node else node.get("items") or node["additionalProperties"]
            )
        return list(node["properties"])


class Parser(Checker[Settings]):
    """Knows a host's settings, with these runtimes, and with these sections beside jetfleet's own."""

    def __init__(self, runtimes: Mapping[str, type[ServiceSettings]], sections: Mapping[str, type[Options]]) -> None:
        union: Any = reduce(or_, runtimes.values())
        generic: Any = HostSettings
        model = generic[Annotated[union, Field(discriminator="runtime")]]
        added: dict[str, Any] = {key: (section | None, None) for key, section in sections.items()}
        super().__init__(create_model("Settings", __base__=model, **added) if added else model, runtimes)
        self._parsed: dict[tuple[Path, str], Settings] = {}

    def parse(self, data: Located, folder: Path) -> Settings:
        """`data` is a host's merged data. Most hosts of a fleet have the same, and share the result."""
        signature = (folder, repr(data[KEY]))
        if signature not in self._parsed:
            self._parsed[signature] = self.check(data, KEY, folder)
        return self._parsed[signature]


def _why_not(secret: Concealed) -> str:
    try:
        str(secret.text)
    except InventoryError as error:
        return f"cannot be read: {error}"
    return "comes from a vault, so it is a secret, and this setting would show it. Move it out of the vault."


def _suggestion(typed: object, known: Iterable[str], otherwise: str = "") -> str:
    choices = list(known)
    close = difflib.get_close_matches(str(typed).lower(), choices, n=1, cutoff=0.75)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}.{otherwise}"
