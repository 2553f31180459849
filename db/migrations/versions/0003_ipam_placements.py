"""Create the table that says which store holds each subnet."""

import sqlalchemy as sa

from neutron_lsn.db.migrations.steps import create_table

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    create_table(
        "lsn_ipam_placement",
        sa.Column("subnet_id", sa.String(36), primary_key=True),
        sa.Column("network_id", sa.String(36), nullable=False, index=True),
        sa.Column("store", sa.String(16), nullable=False),
    )
