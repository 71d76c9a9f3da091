"""The local stack: real servers and roles under one supervisor, started by the first command that needs them."""
