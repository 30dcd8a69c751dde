"""Judge replies and apply known failures. Nothing here does I/O."""
