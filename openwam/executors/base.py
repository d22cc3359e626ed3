"""What every executor offers."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol, TypeVar

from openwam.errors import DatasetError

Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 3
LOOKAHEAD = 16  # Items for each worker that may finish while an earlier one still runs.


@dataclass(frozen=True)
class Failure:
    """Why an item has no result."""

    cause: str


WORKER_DIED = Failure(
    f"its worker died {ATTEMPTS} times. If memory ran out, use fewer --workers; otherwise the "
    "file crashes a decoder."
)


class Executor(Protocol):
    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result | Failure]:
        """The result of each item, in order. One item's failure does not stop the others.

        An item whose worker dies is run again, so `function` must be safe to repeat. It is sent
        to each worker once; it, the items and the results must pickle.
        """


# For work that starts deep inside a reader's constructor: its index and statistics.
ambient_executor: ContextVar[Executor | None] = ContextVar("ambient_executor", default=None)


class InProcess:
    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result | Failure]:
        return (attempt(function, item) for item in items)


def attempt(function: Callable[[Item], Result], item: Item) -> Result | Failure:
    try:
        return function(item)
    except (DatasetError, OSError) as error:
        return Failure(str(error))
    except Exception as error:  # A damaged file can make a library raise anything.
        return Failure(f"{type(error).__name__}: {error}")
