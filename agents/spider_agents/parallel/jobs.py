"""What local workers and a Ray cluster share: how work is packed, and how it is handed out."""

import itertools
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

import cloudpickle

Task = TypeVar("Task")
Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
WAITING_PER_WORKER = 4


def pack(work: object, name: str) -> bytes:
    try:
        packed: bytes = cloudpickle.dumps(work)
    except Exception as error:
        raise ValueError(
            f"{name} cannot be sent to workers ({error}): use one worker, or create that part in reset()"
        ) from error
    return packed


def hand_out(
    submit: Callable[[Task], Future[Result]], tasks: Iterable[Task], room: Callable[[], int]
) -> Iterator[tuple[Task, Future[Result]]]:
    """Each task with its job, as they finish. At most `room()` are under way, so `tasks` can be any length."""
    waiting = iter(tasks)
    running: dict[Future[Result], Task] = {}
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    while True:
        for task in itertools.islice(waiting, max(room() - len(running), 0)):
            job = submit(task)
            running[job] = task
            job.add_done_callback(finished.put)
        if not running:
            return
        job = finished.get()
        yield running.pop(job), job
