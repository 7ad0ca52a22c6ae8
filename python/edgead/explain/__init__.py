"""Why a row is anomalous: its causes, its violated pairs, and both in words."""


def warm_up() -> None:
    """Load numba and the kernels now, so that the first anomaly does not wait for them."""
    from edgead.explain.jit import import_compiled

    import_compiled("edgead.explain.interpreter")
