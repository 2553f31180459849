"""The hosts of LSN agents, by which one tells its peers from DHCP agents."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "lsn_agent",
        sa.Column("host", sa.String(255), primary_key=True),
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
    )
