"""Ways in which wrong work differs from right work, by kind of file. Nothing here does I/O or runs a check."""
