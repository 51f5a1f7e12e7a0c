"""Measures of a clustering, and the curves from which parameters are chosen."""
