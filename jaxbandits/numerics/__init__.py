"""Numerical building blocks, all written for one trial."""
