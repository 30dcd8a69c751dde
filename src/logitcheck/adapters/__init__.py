"""Python programs that speak the wire: the reference, and any function."""
