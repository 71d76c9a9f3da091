"""Doing work and judging it. Stored bytes come in and typed results go out; the ledger and the queue are not here."""
