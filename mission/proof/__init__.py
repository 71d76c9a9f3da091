"""Showing that a mission went as the ledger says: the audit, the bundle, and the trace of one deliverable."""
