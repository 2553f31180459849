"""Races a ready report with the reattachment of its port, in ML2 on the database of a given URL.

Prints, for each point at which one of the two is held up, the status of the port once it is wired,
and once its new version is reported.
"""

import json
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import sqlalchemy as sa

from tests.support.plugin.embedded_neutron import EmbeddedNeutron

#: Who is held up, and after which of its statements.
RACES = {
    "the update has only read": ("update", "FROM ports", 2),
    "the update has written the port": ("update", "UPDATE ports", 1),
    "the update has seen to the block": ("update", "provisioningblocks", 1),
    "the report has read the version": ("report", "FROM extradhcpopts", 1),
    "the report has lifted the block": ("report", "DELETE FROM provisioningblocks", 1),
}


def race(cloud, subnet, first, text, count):
    port = cloud.add_instance(subnet)
    versions = {port["id"]: cloud.read_port(port).version}
    steps = {
        "update": lambda: cloud.core.update_port(
            cloud.context, port["id"], {"port": {"device_id": "instance-2"}}
        ),
        "report": lambda: cloud.call("lift_blocks", versions=versions),
    }
    held, (other,), seen, overtaking = steps.pop(first), steps.values(), [], []

    def hold_up(connection, cursor, statement, *rest):
        if threading.current_thread() is threading.main_thread() and text in statement:
            seen.append(statement)
            if len(seen) == count:
                overtaking.append(pool.submit(other))
                wait(overtaking, timeout=1)  # It may be waiting for a lock.

    with ThreadPoolExecutor(1) as pool:
        sa.event.listen(cloud.engine, "after_cursor_execute", hold_up)
        held()
        overtaking[0].result()
        sa.event.remove(cloud.engine, "after_cursor_execute", hold_up)
    return [cloud.wire(port), cloud.report_ready(port)]


def main(url):
    with tempfile.TemporaryDirectory() as folder:
        cloud = EmbeddedNeutron(Path(folder), url)
        cloud.add_l2_agent()
        cloud.add_kea_agent()
        subnet = cloud.admin.add_subnet_to(cloud.add_vlan(), "10.0.0.0/24")
        print(json.dumps({name: race(cloud, subnet, *each) for name, each in RACES.items()}))


if __name__ == "__main__":
    main(sys.argv[1])
