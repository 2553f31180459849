"""The marks by which Kea's configuration shows that it is a working copy.

They are shared networks without subnets. Those change nothing for guests, go with every save, and
can be read at no cost, whereas `config-get` holds up a full server for seconds.
"""

from typing import Any, NamedTuple

#: `neutron-lsn-kea-prepare` adds this one. Its context has the keys below.
COPY = "neutron-lsn-working-copy"
#: A digest of the operator's file that these settings come from.
ORIGIN = "origin"
#: The name of the file that gets each save first.
SPARE = "spare"

#: This one is there while a save may be on disk. A spare file without it revokes all saves.
SAVED = "neutron-lsn-saved"


class WorkingCopy(NamedTuple):
    spare: str
    has_save: bool


def context_of(networks: Any, name: str) -> dict[str, Any] | None:
    """None if `networks`, a list of shared networks, lacks that mark."""
    for network in networks or ():
        if network.get("name") == name:
            return network.get("user-context") or {}
    return None
