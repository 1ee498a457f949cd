"""Add the table of signatures."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "placelog_signatures",
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("first_round", "last_round")),
        sa.Column("cluster", sa.Integer, nullable=False),
        *(sa.Column(name, sa.LargeBinary, nullable=False) for name in ("statement", "signature")),
        sa.PrimaryKeyConstraint("cluster", "first_round"),
    )
