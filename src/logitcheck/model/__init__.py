"""The records that every layer shares. `--help` loads those that need no NumPy."""
