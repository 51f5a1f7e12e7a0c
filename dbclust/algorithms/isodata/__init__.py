"""ISODATA: `method` runs it, and `steps` has the steps of a round."""
