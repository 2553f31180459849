import json

import pytest

from tools import CLONE
from tools.lab.commands import manage_afresh

DAY = CLONE / "examples/tenant-day"


def implied_by_final_state(final, network_id):
    """Derived from what the REST API listed, with none of the agent's code."""
    [served] = [
        s for s in final["subnets"] if s["network_id"] == network_id and s["ip_version"] == 4
    ]
    ports = [p for p in final["ports"] if p["network_id"] == network_id]
    addresses = [
        (p, fixed["ip_address"])
        for p in ports
        for fixed in p["fixed_ips"]
        if fixed["subnet_id"] == served["id"] and not p["device_owner"].startswith("network:")
    ]
    routed = any(p["device_owner"] == "network:router_interface" for p in ports)
    leases = {(p["mac_address"], ip) for p, ip in addresses if served["enable_dhcp"]}
    identities = {(ip, p["device_id"], p["project_id"]) for p, ip in addresses if routed}
    return served, leases, identities


@pytest.mark.parametrize("version", ["4.1", "4.2"])
def test_a_tenants_day_ends_as_its_final_state_implies(version):
    result = manage_afresh("replay", DAY / "events.jsonl", "--nsx-version", version, "-f", "json")
    assert (result.returncode, result.stderr) == (0, "")
    results = {row["network"]: row for row in json.loads(result.stdout)}
    final = json.loads((DAY / "final.json").read_text())
    assert set(results) == {net["id"] for net in final["networks"]}
    for net in final["networks"]:
        row = results[net["id"]]
        assert (row["lsn"] is None) == net["router:external"]
        if row["lsn"] is None:
            continue
        served, leases, identities = implied_by_final_state(final, net["id"])
        hosts = [(host["mac_address"], host["ip_address"]) for host in row["hosts"]]
        assert sorted(mac for mac, _ in hosts) == sorted({mac for mac, _ in leases})
        assert set(hosts) <= leases
        assert {tuple(entry.values()) for entry in row["metadata"]} == identities
        assert row["subnet"] == served["cidr"]
        if served["enable_dhcp"]:
            options = row["options"]
            assert options.get("routers") == served["gateway_ip"]
            assert options.get("domain_name_servers", "") == ",".join(served["dns_nameservers"])
            assert options["interface_mtu"] == str(net["mtu"])
    unserved = "\n".join(gap for row in results.values() for gap in row["unserved"])
    assert "per-port DHCP options ('bootfile-name')" in unserved
    assert "subnet 2001:db8:2::/64: an LSN serves no DHCPv6" in unserved
