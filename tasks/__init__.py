"""The Celery app and its entry points, where the ledger, the scheduler and the workers are put together."""
