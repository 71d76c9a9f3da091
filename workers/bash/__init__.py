"""Reads bash scripts, and mends the places where `bash -e -o pipefail` would change what one means."""
