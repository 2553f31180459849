"""Create the table that says which store holds each subnet."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "lsn_ipam_placement",
        sa.Column("subnet_id", sa.String(36), primary_key=True),
        sa.Column("network_id", sa.String(36), nullable=False, index=True),
        sa.Column("store", sa.String(16), nullable=False),
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
    )
