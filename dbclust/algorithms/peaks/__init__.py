"""Density peaks: `method` runs it, and `radius` chooses dc."""
