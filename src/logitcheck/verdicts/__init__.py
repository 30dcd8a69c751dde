"""Judge replies, name the likely cause, and apply known failures. Nothing here does I/O."""
