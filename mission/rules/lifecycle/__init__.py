"""The state machine: commands decide on events, guards check them, and effects apply them to the rows."""
