"""The type of what a page is rendered from."""

from typing import Any

PageData = dict[str, Any]
