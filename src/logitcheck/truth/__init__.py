"""Exact values and error bounds. Nothing here uses the reference."""
