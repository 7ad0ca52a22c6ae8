"""For commands that read one table several times."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def notes_once() -> Iterator[None]:
    """Log each distinct message only the first time."""
    with ExitStack() as filters:
        for handler in logging.getLogger().handlers:
            handler.addFilter(unsaid := _Unsaid())
            filters.callback(handler.removeFilter, unsaid)
        yield


class _Unsaid(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = (message := record.getMessage()) not in self._said
        self._said.add(message)
        return is_new
