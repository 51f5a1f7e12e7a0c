"""Clusters cut from the spanning tree: `method` runs it, and `limbs` makes the cuts."""
