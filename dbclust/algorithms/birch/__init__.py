"""BIRCH: `method` runs it, and the other modules grow its tree of clustering features."""
