"""Density peaks: `method` runs it, with `radius` for dc, `density` for ρ and `graph` for δ and the borders."""
