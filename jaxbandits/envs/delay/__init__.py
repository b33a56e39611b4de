"""Feedback that arrives late."""
