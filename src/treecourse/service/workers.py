"""Running answers on threads, so that a hard search holds up no one, and an unwanted one stops.

Requests take turns, since many short ones would only fight over Python's lock. One that outlasts
its turn goes on beside the others: it is then in the kernel, which does not hold that lock.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from treecourse.cancelling import Cancelled, cancelled_by, check_cancelled
from treecourse.service.refusals import MOST_LONG, MOST_WAITING, RequestRefused

Answer = TypeVar("Answer")

_TURNS = 2  # one can be in Python while the other is in the kernel
_TURN_SECONDS = 0.01  # for each request that is running, so that a burst waits and is not refused
_LONG_SECONDS = 1  # an easy request is done by then, also on a busy machine
_MOST_RUNNING = 4 * MOST_LONG


class Workers:
    """No request runs for over `most_seconds`."""

    def __init__(self, most_seconds: float) -> None:
        self.most_seconds = most_seconds
        self.waiting = self.running = self._long = 0
        self._turn = asyncio.Semaphore(_TURNS)
        self._threads = ThreadPoolExecutor(_MOST_RUNNING, "answer")

    async def run(
        self, work: Callable[[], Answer], hung_up: Callable[[], Awaitable[Any]]
    ) -> Answer:
        if self.waiting >= MOST_WAITING:
            raise _busy(f"{MOST_WAITING} requests are waiting")
        stop, gone = threading.Event(), asyncio.ensure_future(hung_up())
        try:
            job = await self._in_turn(work, stop, gone)
            if not await _ends(job, gone, _LONG_SECONDS):
                await self._run_on(job, gone)
            if gone.done():
                raise _hung_up()
            return job.result()
        finally:
            stop.set()
            gone.cancel()

    async def _in_turn(
        self, work: Callable[[], Answer], stop: threading.Event, gone: asyncio.Future[Any]
    ) -> asyncio.Future[Answer]:
        self.waiting += 1
        try:
            await self._turn.acquire()
        finally:
            self.waiting -= 1
        try:
            if gone.done():
                raise _hung_up()
            if self.running >= _MOST_RUNNING:
                raise _busy(f"{_MOST_RUNNING} requests are running")
            job = asyncio.get_running_loop().run_in_executor(self._threads, _until, stop, work)
            self.running += 1
            job.add_done_callback(self._ended)
            await _ends(job, gone, _TURN_SECONDS * self.running)
            return job
        finally:
            self._turn.release()

    async def _run_on(self, job: asyncio.Future[Any], gone: asyncio.Future[Any]) -> None:
        if self._long >= MOST_LONG:
            raise _busy(f"{MOST_LONG} long searches are running")
        self._long += 1
        try:
            if not await _ends(job, gone, self.most_seconds):
                raise RequestRefused(503, f"The answer took over {self.most_seconds:g} s.")
        finally:
            self._long -= 1

    def _ended(self, job: asyncio.Future[Any]) -> None:
        self.running -= 1
        job.exception()  # else asyncio logs an error that nobody waited for, with its values


def _until(stop: threading.Event, work: Callable[[], Answer]) -> Answer:
    try:
        with cancelled_by(stop):
            check_cancelled()
            return work()
    except Cancelled:
        raise _hung_up() from None


async def _ends(job: asyncio.Future[Any], gone: asyncio.Future[Any], seconds: float) -> bool:
    if not (job.done() or gone.done()):
        await asyncio.wait([job, gone], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    return job.done() or gone.done()


def _busy(reason: str) -> RequestRefused:
    return RequestRefused(503, f"The server is busy: {reason}. Try again shortly.")


def _hung_up() -> RequestRefused:
    return RequestRefused(400, "The connection was closed.")
