"""Files, hashes, and what the machine allows."""
