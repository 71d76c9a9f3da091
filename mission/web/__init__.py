"""The dashboard, the HTTP API and the report. The report needs only `render`, and so no FastAPI."""
