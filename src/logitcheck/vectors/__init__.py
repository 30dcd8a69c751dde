"""Make cases: the families, vector files and their validation, and generated cases."""
