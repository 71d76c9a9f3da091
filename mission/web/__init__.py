"""The dashboard, the HTTP API and the report. Only `server`, `guard`, `api`, `uploads` and `pages` need FastAPI."""
