"""OPTICS: `method` runs it, `reachability` and `seed_walk` make the order, and `steep_areas` reads it."""
