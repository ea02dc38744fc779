"""Case -> binary, cached by content."""
