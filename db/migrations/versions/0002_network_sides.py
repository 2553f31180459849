"""Create the table of networks' sides."""

import sqlalchemy as sa

from neutron_lsn.db.migrations.steps import create_table

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    create_table(
        "lsn_network_side",
        sa.Column("network_id", sa.String(36), primary_key=True),
        sa.Column("side", sa.String(16), nullable=False),
        sa.Column("step", sa.String(32), nullable=False),
        sa.Column("legacy_hosts", sa.JSON, nullable=False),
        sa.Column("holder", sa.String(36), nullable=False),
        sa.Column("held_until", sa.BigInteger, nullable=False),
    )
