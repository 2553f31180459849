"""The driver `netbox`, from a configuration file as an operator writes it."""

from neutron_lsn.conf.loading import load
from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.loader import load_driver_class


def netbox_config(**options):
    lines = (f"{name} = {value}\n" for name, value in options.items())
    return f"[DEFAULT]\nipam_driver = netbox\n[netbox]\n{''.join(lines)}"


def open_driver(directory, database, cloud_id=None, **options):
    (directory / "netbox.conf").write_text(netbox_config(**options))
    conf = load(["--config-file", str(directory / "netbox.conf")])
    given = {"cloud_id": lambda: cloud_id} if cloud_id else {}
    return load_driver_class(conf.ipam_driver).get_instance(DriverContext(conf, database, **given))
