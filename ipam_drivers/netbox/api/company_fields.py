"""The operator's own custom fields, as far as they bear on our writes. Nothing here does I/O.

NetBox fills in a default only after it has checked for required fields, unless a request names no
custom field at all. Ours always do, so we must send the defaults of required fields ourselves.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...errors import DriverMisconfigured

#: What to ask NetBox of each custom field.
ATTRIBUTES = "name,type,object_types,required,default"

_NOT_TEXT = {
    "boolean": "true or false",
    "decimal": "a number",
    "integer": "a whole number",
    "json": "JSON",
    "object": "an object's id",
}
_ITEM_TYPES = {"multiobject": "object", "multiselect": "select"}


@dataclass(frozen=True)
class CompanyFields:
    definitions: list[dict[str, Any]] = field(default_factory=list)
    #: `[netbox] custom_fields`.
    configured: Mapping[str, str] = field(default_factory=dict)

    def values(self, object_type: str) -> dict[str, Any]:
        """What a new record gets."""
        values = {}
        for each in self._on(object_type):
            if (name := each["name"]) in self.configured:
                values[name] = _typed(name, each["type"]["value"], self.configured[name])
            elif each["required"] and each["default"] is not None:
                values[name] = each["default"]
        return values

    def initial_values(self, object_type: str) -> dict[str, Any]:
        """As `values`, with the defaults that NetBox itself fills in."""
        defaults = {each["name"]: each["default"] for each in self._on(object_type)}
        return defaults | self.values(object_type)

    def has(self, name: str) -> bool:
        return any(each["name"] == name for each in self.definitions)

    def required(self, object_type: str) -> set[str]:
        return {each["name"] for each in self._on(object_type) if each["required"]}

    def without_value(self, object_type: str) -> set[str]:
        return self.required(object_type) - self.values(object_type).keys()

    def unknown(self) -> set[str]:
        return self.configured.keys() - {each["name"] for each in self.definitions}

    def _on(self, object_type: str) -> list[dict[str, Any]]:
        return [each for each in self.definitions if object_type in each["object_types"]]


def _typed(name: str, kind: str, text: str) -> object:
    if kind in _ITEM_TYPES:
        return [_typed(name, _ITEM_TYPES[kind], item.strip()) for item in text.split(";")]
    if kind not in _NOT_TEXT:
        return text
    try:
        return json.loads(text.lower() if kind == "boolean" else text)
    except ValueError:
        problem = f"{name} takes {_NOT_TEXT[kind]}, not {text!r}"
        raise DriverMisconfigured(f"[netbox] custom_fields: {problem}") from None
