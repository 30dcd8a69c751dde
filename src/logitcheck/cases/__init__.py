"""Load, validate and generate cases."""
