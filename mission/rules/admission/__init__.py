"""Rules that decide whether a specification and its plan can be run and proved."""
