"""Name the likely cause of a port's failures, or else say what they share."""
