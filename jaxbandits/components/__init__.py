"""Frozen pytree dataclasses: their fields, sweeps, refusals and saved descriptions."""
