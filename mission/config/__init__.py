"""What the operator sets: the `MISSION_*` variables, the TOML file and the agents' presets."""
