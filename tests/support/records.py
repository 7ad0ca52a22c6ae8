"""A table of records whose rules are known."""

import numpy as np
import pandas as pd

ORDINARY = {"x": 10, "y": 20, "valve": "OPEN", "flow": 31, "wear": 40, "kind": "a", "note": 1}


def station(rows, seed):
    """y is twice x, and flow follows the valve. The rest are independent; `note` has blanks."""
    rng = np.random.default_rng(seed)
    x, is_open = rng.uniform(0, 50, rows), rng.random(rows) < 0.5
    return pd.DataFrame(
        {
            "x": x,
            "y": 2 * x + rng.normal(0, 1, rows),
            "valve": np.where(is_open, "OPEN", "CLOSED"),
            "flow": np.where(is_open, rng.normal(31, 0.4, rows), 0),
            "wear": rng.uniform(0, 100, rows),
            "kind": rng.choice(list("abcd"), rows),
            "note": np.where(rng.random(rows) < 0.2, np.nan, rng.lognormal(0, 1, rows)),
        }
    )


def with_overloads(table):
    """Label a corner that only labels can teach: each value in it is ordinary."""
    return table.assign(label=(table.wear > 70) & (table.kind == "d"))


PRODUCTS = [f"item-{chr(97 + each % 26)}{each}" for each in range(150)]
PRICES = np.geomspace(3, 400, len(PRODUCTS))


def orders(rows, seed, year=2025):
    """Shipped within 1 to 5 days; a price for each product; 20 to 90 km an hour."""
    rng = np.random.default_rng(seed)
    ordered = pd.Timestamp(year, 1, 1) + pd.to_timedelta(rng.integers(365, size=rows), "D")
    product, distance = rng.integers(len(PRODUCTS), size=rows), rng.lognormal(3, 1, rows).round(1)
    return pd.DataFrame(
        {
            "ordered": ordered,
            "shipped": ordered + pd.to_timedelta(rng.integers(1, 6, rows), "D"),
            "product": np.array(PRODUCTS)[product],
            "price": (PRICES[product] * rng.normal(1, 0.02, rows)).round(2),
            "km": distance,
            "hours": (distance / rng.uniform(20, 90, rows)).round(4),
            "tip": rng.lognormal(4, 1, rows).round(2),
            "percent": rng.integers(101, size=rows),
        }
    )
