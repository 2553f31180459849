"""The reservations that a Kea server may still have, though Neutron has dropped them."""

import sqlalchemy as sa

from neutron_lsn.db.migrations.steps import create_table

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    create_table(
        "lsn_former_reservation",
        sa.Column("server_set", sa.String(40), primary_key=True),
        sa.Column("network_id", sa.String(36), primary_key=True),
        sa.Column("cidr", sa.String(64), primary_key=True),
        sa.Column("address", sa.String(64), primary_key=True),
        sa.Column("kind", sa.String(16), primary_key=True),
        sa.Column("client", sa.String(384), primary_key=True),
        sa.Column("port_id", sa.String(36), primary_key=True),
    )
