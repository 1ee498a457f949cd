"""An event loop whose clock jumps to the next timer, and on which a group of tasks can be frozen."""

import asyncio
import contextvars
import functools
import heapq
import itertools

START_MS = 1_800_000_000_000
_MOST_TURNS_AT_ONE_TIME = 200_000

_group = contextvars.ContextVar("group", default=None)


class Group:
    """Tasks that stop and go together, as those of one process do. A task's children join its group."""

    def __init__(self):
        self.frozen = False
        self.deferred = []

    def spawn(self, coroutine):
        context = contextvars.Context()
        context.run(_group.set, self)
        return asyncio.get_running_loop().create_task(coroutine, context=context)

    def thaw(self):
        self.frozen = False
        asyncio.get_running_loop()._ready.extend(self.deferred)
        self.deferred = []


class VirtualLoop(asyncio.BaseEventLoop):
    """It has no I/O. Timers that are due together run in the order in which they were set."""

    def __init__(self):
        super().__init__()
        self._now_s, self._turns = 0.0, 0
        self._timers, self._order = [], itertools.count()

    def time(self):
        return self._now_s

    def call_at(self, when, callback, *args, context=None):
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    def _write_to_self(self):
        pass

    def _run_once(self):
        ready, timers = self._ready, self._timers
        self._turns += 1
        if self._turns > _MOST_TURNS_AT_ONE_TIME:
            self._turns = 0
            raise AssertionError("a task spins without waiting")
        while not ready and not self._stopping:
            assert timers, "every task is waiting, and no timer is set"
            when, _, timer = heapq.heappop(timers)
            if not timer._cancelled:
                ready.append(timer)
                if when > self._now_s:
                    self._now_s, self._turns = when, 0
        while timers and timers[0][0] <= self._now_s:
            ready.append(heapq.heappop(timers)[2])
        for _ in range(len(ready)):
            handle = ready.popleft()
            if handle._cancelled:
                continue
            group = handle._context.get(_group)
            if group is not None and group.frozen:
                group.deferred.append(handle)
            else:
                handle._run()


def clock():
    return START_MS + round(asyncio.get_running_loop().time() * 1000)


def run_virtually(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


def virtual_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        run_virtually(test(*args, **kwargs))

    return run
