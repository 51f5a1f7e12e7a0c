"""Clustering as SQL table functions."""
