"""Optimal partitions of a sequence into runs."""
