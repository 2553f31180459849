"""What guests would lack on NSX, judged by the configuration that would serve them."""

from ..backend.contract import Desired
from ..model.lsn import Unserved
from ..model.resources import Port
from ..model.serving import served_subnet
from .desired import lsn_config
from .unserved import unserved


def of(desired: Desired) -> list[Unserved]:
    snapshot, settings = desired.snapshot, desired.settings
    subnet = served_subnet(snapshot, settings)
    dhcp_port = Port("", snapshot.network.id, "") if subnet and subnet.enable_dhcp else None
    return unserved(snapshot, lsn_config(snapshot, subnet, dhcp_port, settings, {}), settings)
