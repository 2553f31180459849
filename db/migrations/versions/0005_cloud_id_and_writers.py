"""The cloud's id, writers, servers and members' subnets; and 0.2.0's tables without a revision."""

import sqlalchemy as sa
from alembic import op

from neutron_lsn.db.migrations.steps import create_table

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _adopt_tables()
    create_table(
        "lsn_cloud",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("cloud_id", sa.String(40), nullable=False),
        sa.Column("is_clone", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    create_table(
        "lsn_writer",
        sa.Column("writer_group", sa.String(40), primary_key=True),
        sa.Column("host", sa.String(255), nullable=False),
        sa.Column("held_until", sa.BigInteger, nullable=False),
    )
    create_table(
        "lsn_member_subnet",
        sa.Column("network_id", sa.String(36), primary_key=True),
        sa.Column("subnet_id", sa.String(36), primary_key=True),
    )
    create_table(
        "lsn_server",
        sa.Column("id", sa.String(40), primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("server_set", sa.String(40), nullable=False),
        sa.Column("identity_ttl", sa.BigInteger),
        sa.Column("serves_until", sa.BigInteger, nullable=False, server_default="0"),
    )


def _adopt_tables() -> None:
    """One that exists keeps its rows."""
    create_table(
        "lsn_network_backend",
        sa.Column("network_id", sa.String(36), primary_key=True),
        sa.Column("backend", sa.String(255), nullable=False),
        sa.Column("is_provider", sa.Boolean, nullable=False),
    )
    create_table(
        "lsn_served_prefix",
        sa.Column("server_set", sa.String(40), primary_key=True),
        sa.Column("network_id", sa.String(36), primary_key=True),
        sa.Column("cidr", sa.String(64), primary_key=True),
    )
    create_table(
        identities := "lsn_proxied_identity",
        sa.Column("server_set", sa.String(40), primary_key=True),
        sa.Column("address", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("network_id", sa.String(36), primary_key=True),
        sa.Column("digest", sa.String(32), primary_key=True),
    )
    indexes = {index["name"] for index in sa.inspect(op.get_bind()).get_indexes(identities)}
    if (name := f"{identities}_network") not in indexes:
        op.create_index(name, identities, ["network_id", "server_set"])
