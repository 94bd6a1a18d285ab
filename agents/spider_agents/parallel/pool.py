"""What every pool of workers offers, and how it hands work out."""

import abc
import itertools
import queue
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_WORKERS = 256
QUEUED_PER_WORKER = 4
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
_POLL_SECONDS = 0.2


class Pool(abc.ABC):
    """Runs one function on many tasks. The function is sent once a call, so bind what the tasks share to it."""

    task_seconds = 0.0  # how long a task should take, for its overhead not to matter

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """How many tasks can run at once, and at least 1."""

    @abc.abstractmethod
    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        """Each task with its result, as soon as it is done. Errors speak of the function as `name`.

        The function's exception is raised as itself, and a worker's death as WorkerDied. Close the generator to stop.
        """

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str = "the task") -> list[Result]:
        """The results, in the order of `tasks`."""
        finished = self.as_finished(lambda numbered: function(numbered[1]), enumerate(tasks), name)
        results = {index: result for (index, _), result in finished}
        return [results[index] for index in range(len(results))]


class WorkerDied(ChildProcessError):
    """A worker process ended without an answer."""


def hand_out(
    submit: Callable[[Task], Future[Result]], tasks: Iterable[Task], capacity: Callable[[], int]
) -> Iterator[tuple[Task, Future[Result]]]:
    """Each task with its job, as they finish. At most `capacity()` are under way, so `tasks` can be any length."""
    waiting = iter(tasks)
    running: dict[Future[Result], Task] = {}
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    while True:
        for task in itertools.islice(waiting, max(capacity() - len(running), 0)):
            job = submit(task)
            running[job] = task
            job.add_done_callback(finished.put)
        if not running:
            return
        job = take(finished)
        yield running.pop(job), job


def take(items: "queue.SimpleQueue[Result]") -> Result:
    """Wait for the next item. On Windows, Ctrl-C does not end a wait that has no timeout."""
    while True:
        try:
            return items.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            pass
