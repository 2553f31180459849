"""From what an operator typed to a network of Neutron's API."""

from ..model.fields import canonical_id
from .neutron_api import NetworkRef, NeutronApi


def find_network(api: NeutronApi, id_or_name: str) -> NetworkRef:
    """An id counts in either case. A name is looked for as typed, even if it looks like an id."""
    folded = canonical_id(id_or_name)
    by_id = api.networks(id=folded) if folded != id_or_name else []
    return by_id[0] if by_id else api.find(id_or_name)
