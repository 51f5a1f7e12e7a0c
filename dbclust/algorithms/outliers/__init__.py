"""Outlier scores from each row's nearest neighbours."""
