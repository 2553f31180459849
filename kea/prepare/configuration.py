"""One configuration of kea-dhcp4 or kea-dhcp6, and our parts of it. No I/O."""

import hashlib
import ipaddress
import json
from typing import Any, Self

from ..api.working_copy import COPY, ORIGIN, SAVED, SPARE, context_of

_NETWORKS, _CLASSES, _HOOKS = "shared-networks", "client-classes", "hooks-libraries"
#: How the agent's names begin: for what belongs to one network, and for any of its classes.
_OF_A_NETWORK, _OURS = "neutron-lsn:", "neutron-lsn"


class Configuration:
    def __init__(self, document: Any) -> None:
        """Raises ValueError if it is none."""
        names = document.keys() & {"Dhcp4", "Dhcp6"} if isinstance(document, dict) else ()
        if len(names) != 1:
            raise ValueError('it must have either "Dhcp4" or "Dhcp6"')
        [self._name] = names
        self._document, self._body = document, document[self._name]
        if not isinstance(self._body, dict):
            raise ValueError(f'"{self._name}" must be a map')
        self._subnets = f"subnet{self._name[-1]}"
        for key in (_NETWORKS, _CLASSES, _HOOKS, self._subnets):
            items = self._body.get(key, [])
            if not (isinstance(items, list) and all(isinstance(each, dict) for each in items)):
                raise ValueError(f'"{key}" must be a list of maps')

    @property
    def origin(self) -> str | None:
        return (context_of(self._body.get(_NETWORKS), COPY) or {}).get(ORIGIN)

    @property
    def is_saved(self) -> bool:
        return context_of(self._body.get(_NETWORKS), SAVED) is not None

    @property
    def lease_keys(self) -> list[Any]:
        """The parameters of the hook flex_id, which decide to whom a lease belongs."""
        hooks = self._body.get(_HOOKS, ())
        return [h.get("parameters") or {} for h in hooks if "_flex_id." in str(h.get("library"))]

    def digest(self) -> str:
        """Comments and layout do not count."""
        return hashlib.sha256(json.dumps(self._document, sort_keys=True).encode()).hexdigest()

    def text(self) -> str:
        return json.dumps(self._document, indent=1) + "\n"

    def marked(self, origin: str, spare: str, *, is_saved: bool) -> Self:
        networks = [n for n in self._body.get(_NETWORKS, ()) if n.get("name") not in (COPY, SAVED)]
        networks.append({"name": COPY, "user-context": {ORIGIN: origin, SPARE: spare}})
        if is_saved:
            networks.append({"name": SAVED})
        return self._with({_NETWORKS: networks})

    def without_guests(self) -> Self:
        present = self._body.keys() & {_NETWORKS, _CLASSES}
        return self._with({key: self._others(key, _OF_A_NETWORK) for key in present})

    def with_guests_of(self, other: Self) -> Self:
        """It gains the agent's networks and classes. The operator's own subnets come first."""
        networks = self._others(_NETWORKS, _OF_A_NETWORK)
        taken = self._ids_and_prefixes([self._body, *networks])
        networks += [
            network
            for network in other._body.get(_NETWORKS, ())
            if _is_named(network, _OF_A_NETWORK) and not taken & self._ids_and_prefixes([network])
        ]
        classes = self._others(_CLASSES, _OURS)
        classes += [each for each in other._body.get(_CLASSES, ()) if _is_named(each, _OURS)]
        return self._with({_NETWORKS: networks, _CLASSES: classes})

    def _others(self, key: str, prefix: str) -> list[dict[str, Any]]:
        return [each for each in self._body.get(key, ()) if not _is_named(each, prefix)]

    def _ids_and_prefixes(self, scopes: list[dict[str, Any]]) -> set[object]:
        """Kea refuses a second subnet with either."""
        subnets = [subnet for scope in scopes for subnet in scope.get(self._subnets, ())]
        prefixes = {
            ipaddress.ip_network(s.get("subnet", "").strip(), strict=False) for s in subnets
        }
        return prefixes | {subnet.get("id") for subnet in subnets}

    def _with(self, changes: dict[str, Any]) -> Self:
        """Kea's grammar has no empty list of classes."""
        body = {k: v for k, v in (self._body | changes).items() if (k, v) != (_CLASSES, [])}
        return type(self)(self._document | {self._name: body})


def _is_named(item: dict[str, Any], prefix: str) -> bool:
    return str(item.get("name")).startswith(prefix)
