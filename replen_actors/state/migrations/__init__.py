"""Alembic migrations of the state database."""

REVISION = "0005"
"""The latest migration. A database at this revision is opened without importing Alembic."""
