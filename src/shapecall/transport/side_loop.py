"""Where blocking calls await their async tools and callbacks.

It is one lasting event loop, so that they can share async clients. It has its own thread, since
the caller's may be running a loop already.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable
from contextvars import ContextVar
from typing import Any

from shapecall.transport.async_driver import settled
from shapecall.transport.threads import Outcome, unpack

_depth = ContextVar("depth", default=0)
"""An async tool that makes a blocking call holds up its loop, so that call needs another."""
_loops: dict[tuple[int, int], asyncio.AbstractEventLoop] = {}


def wait_for(awaitable: Awaitable[Any]) -> Any:
    future = asyncio.run_coroutine_threadsafe(_outcome(awaitable), _loop())
    try:
        return unpack(future.result())
    finally:
        future.cancel()  # after Ctrl-C


async def _outcome(awaitable: Awaitable[Any]) -> Outcome:
    _depth.set(_depth.get() + 1)
    try:
        return await settled(awaitable), None
    except (SystemExit, KeyboardInterrupt) as error:  # these would stop the loop
        return None, error


def _loop() -> asyncio.AbstractEventLoop:
    if (key := (os.getpid(), _depth.get())) not in _loops:
        if _loops.setdefault(key, loop := asyncio.new_event_loop()) is loop:
            threading.Thread(target=loop.run_forever, name="shapecall", daemon=True).start()
        else:  # another thread was first
            loop.close()
    return _loops[key]
