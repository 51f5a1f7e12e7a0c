"""Densities and an EM step as the textbook has them, a row at a time."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def tables_of(mixture):
    """For each text, (components, categories) probabilities."""
    starts = mixture.layout.starts
    return [np.exp(mixture.components[:, starts[t] : starts[t + 1]]) for t in range(len(starts) - 1)]


def joint_log_densities(mixture, values):
    """(rows, components): the log of the share times the density of what is present."""
    numbers, texts, _ = mixture.layout
    logs = np.tile(np.log(mixture.shares), (len(values), 1))
    gaps = np.isnan(values[:, numbers])
    for pattern in np.unique(gaps[~gaps.all(axis=1)], axis=0):
        rows, seen = (gaps == pattern).all(axis=1), ~pattern
        for index, (mean, covariance) in enumerate(zip(mixture.means, mixture.covariances(), strict=True)):
            normal = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
            logs[rows, index] += normal.logpdf(values[rows][:, numbers[seen]])
    for feature, table in zip(texts, tables_of(mixture), strict=True):
        rows = ~np.isnan(values[:, feature])
        logs[rows] += np.log(table[:, values[rows, feature].astype(int)].T)
    return logs


def log_densities(mixture, values):
    return logsumexp(joint_log_densities(mixture, values), axis=1)


def responsibilities(mixture, values):
    return np.exp(joint_log_densities(mixture, values) - log_densities(mixture, values)[:, None])


def em_step(mixture, values, weights, shape):
    """The next shares, means, covariances and category tables, where no floor binds."""
    numbers, texts, starts = mixture.layout
    pulls = responsibilities(mixture, values) * weights[:, None]
    sizes, means, covariances = pulls.sum(axis=0), [], []
    for pull, mean, covariance in zip(pulls.T, mixture.means, mixture.covariances(), strict=True):
        filled, doubt = values[:, numbers].copy(), np.zeros_like(covariance)
        for row, own in zip(filled, pull, strict=True):
            gap, seen = np.isnan(row), ~np.isnan(row)
            slopes = covariance[np.ix_(gap, seen)] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
            row[gap] = mean[gap] + slopes @ (row[seen] - mean[seen])
            doubt[np.ix_(gap, gap)] += own * (
                covariance[np.ix_(gap, gap)] - slopes @ covariance[np.ix_(seen, gap)]
            )
        means.append(np.average(filled, axis=0, weights=pull))
        covariances.append(np.cov(filled.T, aweights=pull, bias=True) + doubt / pull.sum())
    covariances, eye = np.array(covariances), np.eye(len(numbers))
    shaped = {
        "full": covariances,
        "tied": np.broadcast_to(np.average(covariances, axis=0, weights=sizes), covariances.shape),
        "diagonal": covariances * eye,
        "spherical": np.trace(covariances, axis1=1, axis2=2)[:, None, None] / len(numbers) * eye,
    }
    tables = []
    for feature, count in zip(texts, np.diff(starts), strict=True):
        counts = pulls.T @ (values[:, feature, None] == np.arange(count))
        counts += counts.sum(axis=0) / counts.sum()
        tables.append(counts / counts.sum(axis=1, keepdims=True))
    return sizes / sizes.sum(), np.array(means), shaped[shape], tables
