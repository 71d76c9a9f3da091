"""The ledger in Postgres: events, the tables that follow from them, artifacts, and the fleet's members."""
