"""explain and diagnose."""
