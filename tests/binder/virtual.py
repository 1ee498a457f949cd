"""An event loop whose clock jumps to the next timer."""

import asyncio
import functools
import selectors


class _Jumping(selectors.SelectSelector):
    now_s = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise AssertionError("every task is waiting, and no timer is set")
        self.now_s += timeout
        return []


def _new_loop():
    selector = _Jumping()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now_s
    return loop


def clock():
    return 1_800_000_000_000 + round(asyncio.get_running_loop().time() * 1000)


def virtual_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            runner.run(test(*args, **kwargs))

    return run
