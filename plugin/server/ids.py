"""Ids in Neutron's dictionaries, which are spelled as the API's caller typed them."""

from collections.abc import Mapping
from typing import Any

from neutron_lib.callbacks import events, registry, resources

from ...model.messages.fields import canonical_id

#: Not `device_id` or `project_id`: Neutron looks nothing up by those, so they are plain text.
_ID_FIELDS = ("id", "network_id", "subnet_id", "subnetpool_id", "segment_id")


def with_canonical_ids(body: Mapping[str, Any]) -> dict[str, Any]:
    """A shallow copy with UUIDs in lower case. What `snapshots` parses needs no such copy."""
    ids = {key: canonical_id(body[key]) for key in _ID_FIELDS if isinstance(body.get(key), str)}
    return {**body, **ids}


def fold_new_subnets() -> None:
    """Have Neutron store a subnet's ids in canonical form.

    It matches a network's subnets by exact id. One that is stored in upper case is missing from
    its replies to DHCP agents, ours included, and so would never be served.
    """
    registry.subscribe(_fold_request, resources.SUBNET, events.BEFORE_CREATE)


def _fold_request(resource: str, event: str, trigger: Any, payload: Any) -> None:
    payload.latest_state.update(with_canonical_ids(payload.latest_state))
