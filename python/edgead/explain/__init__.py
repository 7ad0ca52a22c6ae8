"""Why a row is anomalous: its causes, its violated pairs, and both in words."""


def warm_up() -> None:
    """Load numba and the kernels now, so that the first anomaly does not wait for them."""
    import edgead.explain.interpreter  # noqa: F401
