"""Arms that change over time."""
