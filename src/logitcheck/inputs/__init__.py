"""Read the logits that users bring."""
