"""Which instance a metadata proxy names to Nova for each address.

The tables themselves are `snapshot.index.identities`, which follows each port's event.
"""

from collections.abc import Iterable, Iterator

from ..lsn import MetadataHosts, fits_a_header
from ..resources import Port
from ..sharded_map import without
from ..snapshot import Snapshot


def without_ports(identities: MetadataHosts, ports: Iterable[Port]) -> MetadataHosts:
    return without(identities, [fixed.ip_address for port in ports for fixed in port.fixed_ips])


def why_unidentified(snapshot: Snapshot, port: Port) -> Iterator[str]:
    """Why a port of an instance gets no identity."""
    if port.id in snapshot.index.unidentified:
        project_id = port.project_id or snapshot.network.project_id
        for name, text in (("device_id", port.device_id), ("project_id", project_id)):
            if not fits_a_header(text):
                yield f"no metadata, since {name} {text!r} cannot stand in an HTTP header"
