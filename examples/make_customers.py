"""Writes customers.csv: three made-up kinds of customer, with missing ages and a long tail of spending."""

from pathlib import Path

import numpy as np

random = np.random.default_rng(0)
# For each kind: its count, mean age, yearly visits and spend, share on the premium plan, and years as a customer.
KINDS = [(270, 24, 30, 250, 0.1, 1), (210, 58, 6, 600, 0.2, 5), (120, 41, 45, 4000, 0.85, 3)]
count, age, visits, spend, premium, years = np.repeat(KINDS, [kind[0] for kind in KINDS], axis=0).T
days = random.gamma(6, years * 365 / 6).astype(int)
columns = [
    random.choice(["north", "south", "east", "west"], len(count)),
    np.where(random.random(len(count)) < premium, "premium", "basic"),
    np.datetime64("2025-01-01") - days,
    np.where(random.random(len(count)) < 0.06, "", random.normal(age, age / 8).clip(18).astype(int)),
    random.poisson(visits),
    random.lognormal(np.log(spend), 0.35).astype(int),
]
rows = random.permutation(np.column_stack([column.astype(str) for column in columns]))
lines = [f"{number},{','.join(row)}\n" for number, row in enumerate(rows, 1)]
Path(__file__).with_name("customers.csv").write_text(
    "id,region,plan,joined,age,visits,spend\n" + "".join(lines)
)
