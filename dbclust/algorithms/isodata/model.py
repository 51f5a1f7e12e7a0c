"""ISODATA as a stored model."""

from dbclust.algorithms.centers.model import center_model
from dbclust.algorithms.isodata import method, passes

MODEL = center_model(method.fit_isodata, passes.fit_isodata)
