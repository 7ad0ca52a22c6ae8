"""A disk that has no room left."""

import resource
from contextlib import contextmanager


@contextmanager
def full_disk():
    """No file can grow. Python ignores the signal for that, so writes fail with an error."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
