"""Alembic's scripts. `mission migrate` runs them."""
