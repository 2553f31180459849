"""Neutron's API, ML2 and our plugin in the test's own process, with Neutron's default policy.

Neutron keeps its state in globals, so a process can start it only once.
"""

import contextlib
import datetime
import functools
import itertools
import sqlite3
import sys

import sqlalchemy as sa
import webob
from neutron.common import config as neutron_config
from neutron.db.migration.models import head
from neutron.plugins.ml2 import ovo_rpc
from neutron_lib import context as neutron_context
from neutron_lib import rpc as neutron_rpc
from neutron_lib.db import api as db_api
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_utils import timeutils

from neutron_lsn.db import schema
from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.model.messages.fields import Fields
from neutron_lsn.model.messages.parsing import parse_port
from neutron_lsn.plugin.feed.endpoint import AgentEndpoint
from neutron_lsn.plugin.feed.network_source import NetworkSource
from neutron_lsn.plugin.moves import move
from neutron_lsn.plugin.server.database import SeparateDatabase
from neutron_lsn.rpc.neutron import AGENT_BINARY
from tests.support.plugin.recording_bus import RecordingBus, through_the_wire
from tools.lab.neutron.rest import Rest
from tools.lab.neutron.server import COMPUTE_HOST, PROJECT

KEA_HOST, NSX_HOST, DHCP_HOST = "kea-1", "nsx-1", "dhcp-1"
#: What an agent reports for Kea on rack1 and rack2, with a metadata proxy for rack1.
KEA = {
    "several_subnets": True,
    "dhcpv6": True,
    "dhcpv6_is_optional": True,
    "port_options": True,
    "host_names": True,
    "external_networks": True,
    "routed_networks": True,
    "metadata": True,
    "metadata_physical_networks": ("rack1",),
    "beside_ovn": True,
    "needs_dhcp_port": False,
    "writer_group": "site-a",
    "physical_networks": ("rack1", "rack2"),
    "overlapping_subnets": False,
}

#: A member's own network is a VXLAN.
_CONFIG = """\
[DEFAULT]
core_plugin = ml2
service_plugins = router,segments,lsn
network_scheduler_driver = neutron_lsn.plugin.scheduler.LsnScheduler
auth_strategy = noauth
transport_url = fake:/
api_paste_config = {prefix}/etc/neutron/api-paste.ini
state_path = {directory}
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
rpc_workers = 1
[database]
connection = {database_url}
sqlite_synchronous = false
[oslo_concurrency]
lock_path = {directory}
[oslo_messaging_notifications]
driver = noop
[quotas]
quota_driver = neutron.db.quota.driver_null.DbQuotaDriverNull
[ml2]
type_drivers = flat,vlan,vxlan
project_network_types = vxlan
tenant_network_types = vxlan
mechanism_drivers = openvswitch,lsn
extension_drivers = port_security
[ml2_type_vlan]
network_vlan_ranges = rack1:3000:3019,rack2,rack9
[ml2_type_vxlan]
vni_ranges = 1:50
[lsn]
agent_mode = combined
"""


class Caller(Rest):
    """The REST API, as someone with these roles in this project."""

    def __init__(self, application, project, roles):
        self._application, self._roles, self.project = application, roles, project

    def send(self, method, path, body=None, headers=None):
        request = webob.Request.blank(f"/v2.0/{path}", method=method, headers=headers)
        request.headers.update({"X-Project-Id": self.project, "X-Roles": self._roles})
        request.environ["neutron.context"] = neutron_context.Context.from_environ(request.environ)
        if body is not None:
            request.content_type, request.json = "application/json", body
        reply = request.get_response(self._application)
        return reply.status_code, self.unwrapped(reply.json if reply.body else None)


class EmbeddedNeutron:
    def __init__(self, folder, database_url=None):
        self._file = None if database_url else folder / "neutron.sqlite"
        database_url = database_url or f"sqlite:///{self._file}"
        text = _CONFIG.format(prefix=sys.prefix, directory=folder, database_url=database_url)
        (folder / "neutron.conf").write_text(text)
        neutron_config.register_common_config_options()
        neutron_config.init([], default_config_files=[str(folder / "neutron.conf")])
        self.bus = neutron_rpc.TRANSPORT._driver = RecordingBus()
        # Only L2 agents read these pushes, which take a third of each request.
        ovo_rpc._ObjectChangeHandler.handle_event = lambda *arguments, **options: None
        # On SQLite, the thread that renews the hold of a slow move would lock the move out.
        move.HOLD_SECONDS = 3600
        self.engine = db_api.CONTEXT_WRITER.get_engine()
        head.get_metadata().create_all(self.engine)
        schema.upgrade(SeparateDatabase())
        self._application = neutron_config.load_paste_app("neutron")
        self.core = directory.get_plugin()
        self.admin = self.caller(PROJECT, "admin,member,reader")
        self._overrides, self._vlans = set(), itertools.cycle(range(100, 3000))
        if self._file:
            self._empty = sqlite3.connect(":memory:")
            with contextlib.closing(sqlite3.connect(self._file)) as database:
                database.backup(self._empty)

    def reset(self):
        """Back to a cloud with no agent and no network. Only SQLite is emptied."""
        self.bus.reset()
        while self._overrides:
            cfg.CONF.clear_override(*self._overrides.pop())
        if self._file:
            with contextlib.closing(sqlite3.connect(self._file)) as database:
                database.execute("PRAGMA synchronous = OFF")
                self._empty.backup(database)

    def set(self, group=None, **options):
        """Change options until the test ends."""
        for name, value in options.items():
            cfg.CONF.set_override(name, value, group)
            self._overrides.add((name, group))

    def caller(self, project, roles="member,reader"):
        return Caller(self._application, project, roles)

    @property
    def context(self):
        return neutron_context.get_admin_context()

    def call(self, method, **arguments):
        """As an LSN agent calls the plugin."""
        answer = getattr(AgentEndpoint(), method)(self.context, **through_the_wire(arguments))
        return through_the_wire(answer)

    def sql(self, statement, **values):
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    @contextlib.contextmanager
    def counting(self):
        """Yields the list of the SQL statements that are run meanwhile."""
        statements = []

        def note(connection, cursor, statement, *rest):
            statements.append(statement)

        sa.event.listen(self.engine, "before_cursor_execute", note)
        try:
            yield statements
        finally:
            sa.event.remove(self.engine, "before_cursor_execute", note)

    def heartbeat(self, host, agent_type, binary, zone="nova", **configurations):
        """Registers the agent, or revives it. Returns its id."""
        state = {"host": host, "agent_type": agent_type, "binary": binary, "topic": "dhcp_agent"}
        state |= {"availability_zone": zone, "configurations": configurations}
        return self.core.create_or_update_agent(self.context, state)[1]["id"]

    def add_lsn_agent(self, host, backend, capabilities, **configurations):
        told = {"domain_name": "openstacklocal", "default_lease_time": 86400}
        configurations = {"agent_mode": "combined", "backend": backend} | told | configurations
        configurations["capabilities"] = Capabilities(**capabilities).as_dict()
        agent_id = self.heartbeat(host, "DHCP agent", AGENT_BINARY, **configurations)
        if group := capabilities.get("writer_group"):
            self.hold_writer(host, group)
        return agent_id

    def hold_writer(self, host, group=KEA["writer_group"], *, is_writing=False):
        arguments = {"writer_group": group, "seconds": 600, "is_writing": is_writing}
        return self.call("hold_writer", host=host, **arguments)

    def add_kea_agent(self, host=KEA_HOST, configurations=None, **capabilities):
        return self.add_lsn_agent(host, "kea", KEA | capabilities, **(configurations or {}))

    def add_nsx_agent(self, host=NSX_HOST, **configurations):
        return self.add_lsn_agent(host, "nsx", {}, **configurations)

    def add_dhcp_agent(self, host=DHCP_HOST, **configurations):
        """A stock one, beside an L2 agent."""
        self.add_l2_agent(host)
        return self.heartbeat(host, "DHCP agent", "neutron-dhcp-agent", **configurations)

    def add_l2_agent(self, host=COMPUTE_HOST):
        mappings = {name: f"br-{name}" for name in ("rack1", "rack2", "rack9")}
        kind = "Open vSwitch agent", "neutron-openvswitch-agent"
        return self.heartbeat(host, *kind, tunnel_types=["vxlan"], bridge_mappings=mappings)

    def kill(self, host):
        """The host's DHCP agent, of either kind, has been silent for an hour."""
        then = timeutils.utcnow() - datetime.timedelta(hours=1)
        self.sql(
            "UPDATE agents SET heartbeat_timestamp = :then, started_at = :then "
            "WHERE host = :host AND agent_type = 'DHCP agent'",
            then=f"{then:%Y-%m-%d %H:%M:%S}",
            host=host,
        )
        self.sql("UPDATE lsn_writer SET held_until = 0 WHERE host = :host", host=host)

    def fail_over(self):
        """One round of Neutron's periodic search for dead DHCP agents."""
        self.core.remove_networks_from_down_agents()

    def hosts(self, network_id):
        found = self.core.get_dhcp_agents_hosting_networks(self.context, [network_id])
        return sorted(agent.host for agent in found)

    def side(self, network_id):
        return self.call("get_placements", network_ids=[network_id])[network_id]["side"]

    def add_vlan(self, physical_network="rack1", project=PROJECT, **fields):
        """A provider network that an administrator makes for the project. Returns its id."""
        fields |= {"provider:network_type": "vlan", "provider:segmentation_id": next(self._vlans)}
        fields |= {"provider:physical_network": physical_network, "project_id": project}
        return self.admin.create("network", **fields)["id"]

    def add_instance(self, subnet, caller=None, **fields):
        """A port of the caller's project, bound as Nova binds it. `add_l2_agent` comes first."""
        fields = {"device_owner": "compute:nova", "device_id": "instance-1"} | fields
        port = (caller or self.admin).add_port(subnet, **fields)
        status, port = self.admin.try_update(
            "port", port["id"], **{"binding:host_id": COMPUTE_HOST}
        )
        assert status == 200, port
        return port

    def wire(self, port):
        """As the L2 agent reports it. Returns the port's status."""
        arguments = {"device": port["id"], "agent_id": "ovs", "host": COMPUTE_HOST}
        self._l2_endpoint.update_device_up(self.context, **arguments)
        return self.status(port)

    def read_port(self, port):
        """As an LSN agent reads it."""
        [body] = through_the_wire(NetworkSource(self.context).ports_by_id([port["id"]]))
        return parse_port(Fields(body, "port"))

    def report_ready(self, port):
        """As an LSN agent does for the port's present version. Returns the port's status."""
        assert self.call("lift_blocks", versions={port["id"]: self.read_port(port).version}) == []
        return self.status(port)

    def status(self, port):
        return self.core.get_port(self.context, port["id"])["status"]

    def blocks(self, port):
        """The entities for which the port waits."""
        rows = self.sql(
            "SELECT entity FROM provisioningblocks b JOIN ports p "
            "ON p.standard_attr_id = b.standard_attr_id WHERE p.id = :id",
            id=port["id"],
        )
        return sorted(entity for (entity,) in rows)

    @functools.cached_property
    def _l2_endpoint(self):
        self.core._setup_rpc()
        return self.core.endpoints[0]
