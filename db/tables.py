"""The current schema. A change here needs a revision in migrations/versions."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

# Neutron's own database may default to a character set that cannot hold every name.
_MYSQL: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4"}

lsn = sa.Table(
    "lsn",
    metadata,
    sa.Column("lsn_id", sa.String(36), primary_key=True),
    sa.Column("net_id", sa.String(36), nullable=False),
    sa.UniqueConstraint("net_id", name="uniq_lsn0net_id"),
    **_MYSQL,
)

# mac_addr is not unique: ports that serve only metadata all share one.
lsn_port = sa.Table(
    "lsn_port",
    metadata,
    sa.Column("lsn_port_id", sa.String(36), primary_key=True),
    sa.Column(
        "lsn_id",
        sa.String(36),
        sa.ForeignKey("lsn.lsn_id", ondelete="CASCADE"),
        nullable=False,
        index=True,
    ),
    sa.Column("sub_id", sa.String(36), nullable=False),
    sa.Column("mac_addr", sa.String(32), nullable=False),
    sa.Column("cidr", sa.String(64), nullable=False),
    **_MYSQL,
)

ipam_subnet_pool = sa.Table(
    "lsn_ipam_subnet_pool",
    metadata,
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("prefixes", sa.JSON, nullable=False),
    # Incremented by each prefix allocation, so that concurrent ones conflict, on Galera too.
    sa.Column("generation", sa.BigInteger, nullable=False),
    **_MYSQL,
)

ipam_subnet = sa.Table(
    "lsn_ipam_subnet",
    metadata,
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("network_id", sa.String(36), nullable=False, index=True),
    sa.Column("project_id", sa.String(255), nullable=False),
    sa.Column("subnetpool_id", sa.String(36), index=True),
    sa.Column("address_scope_id", sa.String(36)),
    # MySQL 9 reserves the word, and SQLAlchemy does not know that.
    sa.Column("external", sa.Boolean, nullable=False, quote=True),
    sa.Column("server_allocates", sa.Boolean, nullable=False),
    sa.Column("cidr", sa.String(64), nullable=False),
    sa.Column("gateway_ip", sa.String(64)),
    # [[first, last], ...]
    sa.Column("allocation_pools", sa.JSON, nullable=False),
    sa.Column("allocated_at", sa.BigInteger, nullable=False),
    **_MYSQL,
)

ipam_address = sa.Table(
    "lsn_ipam_address",
    metadata,
    sa.Column(
        "subnet_id",
        sa.String(36),
        sa.ForeignKey("lsn_ipam_subnet.id", ondelete="CASCADE"),
        primary_key=True,
    ),
    # The address as 32 hexadecimal digits: no portable integer type holds IPv6, and this sorts.
    sa.Column("sort_key", sa.String(32), primary_key=True),
    sa.Column("ip_address", sa.String(64), nullable=False),
    sa.Column("port_id", sa.String(36), nullable=False),
    sa.Column("project_id", sa.String(255), nullable=False),
    sa.Column("device_id", sa.String(255), nullable=False),
    sa.Column("device_owner", sa.String(255), nullable=False),
    # Seconds since the epoch.
    sa.Column("allocated_at", sa.BigInteger, nullable=False),
    **_MYSQL,
)

# Which store, NetBox or SQL, the `netbox` driver chose for each subnet.
ipam_placement = sa.Table(
    "lsn_ipam_placement",
    metadata,
    sa.Column("subnet_id", sa.String(36), primary_key=True),
    sa.Column("network_id", sa.String(36), nullable=False, index=True),
    sa.Column("store", sa.String(16), nullable=False),
    **_MYSQL,
)

# Written only by neutron-server. It has no foreign key, as the agent's database has no networks.
network_side = sa.Table(
    "lsn_network_side",
    metadata,
    sa.Column("network_id", sa.String(36), primary_key=True),
    sa.Column("side", sa.String(16), nullable=False),
    # The current step of an unfinished migration or rollback; otherwise empty.
    sa.Column("step", sa.String(32), nullable=False),
    # The hosts of the DHCP agents that last served the network. A rollback prefers these agents,
    # and a dead one blocks a migration.
    sa.Column("legacy_hosts", sa.JSON, nullable=False),
    # The lock on moving the network: its holder, and its expiry in seconds since the epoch.
    sa.Column("holder", sa.String(36), nullable=False),
    sa.Column("held_until", sa.BigInteger, nullable=False),
    **_MYSQL,
)

# The hosts of LSN agents. A stock neutron-server does not say which kind of agent holds a DHCP
# port.
lsn_agent = sa.Table(
    "lsn_agent",
    metadata,
    sa.Column("host", sa.String(255), primary_key=True),
    **_MYSQL,
)

# The back end of a network on the LSN side, so that a failover never changes it.
network_backend = sa.Table(
    "lsn_network_backend",
    metadata,
    sa.Column("network_id", sa.String(36), primary_key=True),
    sa.Column("backend", sa.String(255), nullable=False),
    sa.Column("is_provider", sa.Boolean, nullable=False),
    **_MYSQL,
)

# The subnets that members have added to physical or external networks. Neutron keeps no creator.
member_subnet = sa.Table(
    "lsn_member_subnet",
    metadata,
    sa.Column("network_id", sa.String(36), primary_key=True),
    sa.Column("subnet_id", sa.String(36), primary_key=True),
    **_MYSQL,
)

# The prefixes that a set of Kea servers serves, so that after a restart no later subnet takes one.
served_prefix = sa.Table(
    "lsn_served_prefix",
    metadata,
    sa.Column("server_set", sa.String(40), primary_key=True),
    sa.Column("network_id", sa.String(36), primary_key=True),
    sa.Column("cidr", sa.String(64), primary_key=True),
    **_MYSQL,
)

# The identities that a metadata proxy may hold, for when it cannot be asked.
proxied_identity = sa.Table(
    "lsn_proxied_identity",
    metadata,
    sa.Column("server_set", sa.String(40), primary_key=True),
    # An IPv4 address as a number, so that a prefix is a range.
    sa.Column("address", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("network_id", sa.String(36), primary_key=True),
    sa.Column("digest", sa.String(32), primary_key=True),
    sa.Index("lsn_proxied_identity_network", "network_id", "server_set"),
    **_MYSQL,
)

# The reservations that a Kea server may still have, for when it cannot be asked.
former_reservation = sa.Table(
    "lsn_former_reservation",
    metadata,
    sa.Column("server_set", sa.String(40), primary_key=True),
    sa.Column("network_id", sa.String(36), primary_key=True),
    sa.Column("cidr", sa.String(64), primary_key=True),
    sa.Column("address", sa.String(64), primary_key=True),
    sa.Column("kind", sa.String(16), primary_key=True),
    sa.Column("client", sa.String(384), primary_key=True),
    sa.Column("port_id", sa.String(36), primary_key=True),
    **_MYSQL,
)

# The cloud's generated id, in one row. An agent's own database has one too, for want of the plugin.
cloud = sa.Table(
    "lsn_cloud",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("cloud_id", sa.String(40), nullable=False),
    # Whether `new-cloud-id` has replaced it, because the database is a copy of another cloud's.
    sa.Column("is_clone", sa.Boolean, nullable=False, server_default=sa.false()),
    **_MYSQL,
)

# The one agent of a writer group that may write. Written only by neutron-server.
writer = sa.Table(
    "lsn_writer",
    metadata,
    sa.Column("writer_group", sa.String(40), primary_key=True),
    sa.Column("host", sa.String(255), nullable=False),
    # Seconds since the epoch, by the database's clock.
    sa.Column("held_until", sa.BigInteger, nullable=False),
    **_MYSQL,
)

# The Kea servers and proxies that agents have used, so that a change of options forgets nothing.
server = sa.Table(
    "lsn_server",
    metadata,
    # A digest, since a URL may be longer than an index allows.
    sa.Column("id", sa.String(40), primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("server_set", sa.String(40), nullable=False),
    # For a proxy that is in use: how long it serves on after an agent's last word.
    sa.Column("identity_ttl", sa.BigInteger),
    # For a proxy: until when it may serve what it was told under earlier options.
    sa.Column("serves_until", sa.BigInteger, nullable=False, server_default="0"),
    **_MYSQL,
)
