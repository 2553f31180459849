"""Idempotent migration steps. MySQL commits each step, so a migration can stop between any two.

Released migrations call these functions, so their effect on the database must never change.
"""

import sqlalchemy as sa
from alembic import op


def create_table(name: str, *parts: sa.schema.SchemaItem) -> None:
    inspector = sa.inspect(op.get_bind())
    if not inspector.has_table(name):
        op.create_table(name, *parts, mysql_engine="InnoDB", mysql_charset="utf8mb4")
        return
    present = {index["name"] for index in inspector.get_indexes(name)}
    for column in (part.name for part in parts if isinstance(part, sa.Column) and part.index):
        if (index := f"ix_{name}_{column}") not in present:
            op.create_index(index, name, [column])
