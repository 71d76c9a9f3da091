"""An attempt's takes only ever go up, so those that don't count against it need a column of their own."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("excused", sa.Integer(), nullable=False, server_default="0"), schema="mission")
    op.alter_column("attempts", "excused", server_default=None, schema="mission")
