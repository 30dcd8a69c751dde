"""Whole checks: cases go to a port, and its answers go to the judge."""
