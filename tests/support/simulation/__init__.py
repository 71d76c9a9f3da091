"""A seeded simulation of the real roles and rules. Start at `world.py`; docs/reliability.md says what is real."""
