"""IPv6 in a test's namespaces. The stock DHCP agent imports this, so it stays free of pytest."""

import subprocess

from neutron_lsn.nsx.simulator.namespaces import program

_ACCEPT_DAD = "/proc/sys/net/ipv6/conf/default/accept_dad"


def skip_duplicate_address_detection(namespace, *, check=True):
    """The addresses of devices that are added to it later can then be used at once."""
    command = [program("ip"), "netns", "exec", namespace, "sh", "-c", f"echo 0 >{_ACCEPT_DAD}"]
    subprocess.run(command, capture_output=True, check=check, timeout=60)
