"""Alembic's entry point. It runs inside the transaction that `schema_version.migrate` holds."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="mission")
context.run_migrations()
