"""BIRCH as a stored model."""

from dbclust.algorithms.birch import method, passes
from dbclust.algorithms.centers.model import center_model

MODEL = center_model(method.fit_birch, passes.fit_birch)
