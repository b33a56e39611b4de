"""Wrappers that only add results."""
