"""Finds ordinary mistakes in policies and environments, from their traced code."""
