"""The hosts of LSN agents, by which one tells its peers from DHCP agents."""

import sqlalchemy as sa

from neutron_lsn.db.migrations.steps import create_table

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    create_table(
        "lsn_agent",
        sa.Column("host", sa.String(255), primary_key=True),
    )
