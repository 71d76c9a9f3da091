"""The coding lane: trees made from a base commit and patches, and the reviews and tasks that policy inserts."""
