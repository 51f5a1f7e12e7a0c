"""Matching one run's clusters to another's, so that they keep their numbers."""
