"""Alembic migrations of the state database."""

REVISION = "0004"
"""The latest migration. A database at this revision is opened without importing Alembic."""
