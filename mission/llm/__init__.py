"""Calls language models. Nothing that comes back from here is trusted."""
