"""Resolving a network id or name from the command line through Neutron's API."""

from ..model.messages.fields import canonical_id
from .neutron_api import NetworkRef, NeutronApi


def find_network(api: NeutronApi, id_or_name: str) -> NetworkRef:
    """Ids match case-insensitively. Names match as typed, even if they look like ids."""
    folded = canonical_id(id_or_name)
    by_id = api.networks(id=folded) if folded != id_or_name else []
    return by_id[0] if by_id else api.find(id_or_name)
