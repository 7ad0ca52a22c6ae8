"""For commands that read one table several times."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial


@contextmanager
def notes_once() -> Iterator[None]:
    """Log each distinct message only the first time."""
    with ExitStack() as filters:
        for handler in logging.getLogger().handlers:
            handler.addFilter(unsaid := partial(_is_unsaid, set()))
            filters.callback(handler.removeFilter, unsaid)
        yield


def _is_unsaid(said: set[str], record: logging.LogRecord) -> bool:
    is_new = (message := record.getMessage()) not in said
    said.add(message)
    return is_new
