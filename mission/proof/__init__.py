"""Shows that a mission went as the ledger says: the audit, the bundle, and a deliverable's provenance."""
