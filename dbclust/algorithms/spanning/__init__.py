"""Minimum spanning trees, for single linkage, HDBSCAN and OPTICS."""
