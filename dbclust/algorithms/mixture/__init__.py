"""Gaussian mixtures with categorical features and gaps, fitted by EM (Dempster, Laird and Rubin, 1977)."""
