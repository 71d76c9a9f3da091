"""Everything that a user can ask of Mission."""
