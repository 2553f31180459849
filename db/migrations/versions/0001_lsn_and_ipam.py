"""Create the LSN and IPAM tables."""

import sqlalchemy as sa

from neutron_lsn.db.migrations.steps import create_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_table(
        "lsn",
        sa.Column("lsn_id", sa.String(36), primary_key=True),
        sa.Column("net_id", sa.String(36), nullable=False),
        sa.UniqueConstraint("net_id", name="uniq_lsn0net_id"),
    )
    create_table(
        "lsn_port",
        sa.Column("lsn_port_id", sa.String(36), primary_key=True),
        sa.Column("lsn_id", sa.String(36), nullable=False, index=True),
        sa.Column("sub_id", sa.String(36), nullable=False),
        sa.Column("mac_addr", sa.String(32), nullable=False),
        sa.Column("cidr", sa.String(64), nullable=False),
        sa.ForeignKeyConstraint(["lsn_id"], ["lsn.lsn_id"], ondelete="CASCADE"),
    )
    create_table(
        "lsn_ipam_subnet_pool",
        sa.Column("id", sa.String(36), primary_key=True),
        sa.Column("prefixes", sa.JSON, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
    )
    create_table(
        "lsn_ipam_subnet",
        sa.Column("id", sa.String(36), primary_key=True),
        sa.Column("network_id", sa.String(36), nullable=False, index=True),
        sa.Column("project_id", sa.String(255), nullable=False),
        sa.Column("subnetpool_id", sa.String(36), index=True),
        sa.Column("address_scope_id", sa.String(36)),
        sa.Column("external", sa.Boolean, nullable=False, quote=True),
        sa.Column("server_allocates", sa.Boolean, nullable=False),
        sa.Column("cidr", sa.String(64), nullable=False),
        sa.Column("gateway_ip", sa.String(64)),
        sa.Column("allocation_pools", sa.JSON, nullable=False),
        sa.Column("allocated_at", sa.BigInteger, nullable=False),
    )
    create_table(
        "lsn_ipam_address",
        sa.Column("subnet_id", sa.String(36), primary_key=True),
        sa.Column("sort_key", sa.String(32), primary_key=True),
        sa.Column("ip_address", sa.String(64), nullable=False),
        sa.Column("port_id", sa.String(36), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False),
        sa.Column("device_id", sa.String(255), nullable=False),
        sa.Column("device_owner", sa.String(255), nullable=False),
        sa.Column("allocated_at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["subnet_id"], ["lsn_ipam_subnet.id"], ondelete="CASCADE"),
    )
