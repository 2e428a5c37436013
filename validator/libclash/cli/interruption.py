"""Ctrl-C, or the SIGTERM of a cancelled job, ends any command within two seconds, and every process that it started."""

import atexit
import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psutil

_TIDYING_SECONDS = 1.2


@contextlib.contextmanager
def ending_promptly(exit_status: int, say_interrupted: Callable[[], None]) -> Iterator[None]:
    """On Ctrl-C the command unwinds as usual, which removes its scratch files. If that takes too long, it is cut short.

    That loses nothing: a file takes its name only when it is whole, and a repair in place has its journal.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread:
        yield
        return
    # A job that a shell starts in the background ignores Ctrl-C, and must go on doing so.
    usual: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    taken_over = [number for number, handler in usual.items() if signal.getsignal(number) is handler]
    started: list[psutil.Process] = []
    has_unwound = threading.Event()

    def kill_children() -> None:
        if started or has_unwound.is_set():
            _kill([*started, *_descendants()])

    def end_now() -> None:
        from libclash.support import cache

        try:
            _kill([*started, *_descendants()])
            if not has_unwound.is_set():
                say_interrupted()
            cache.remove_temporary()
        finally:
            os._exit(exit_status)

    def on_interrupt(number: int, frame: FrameType | None) -> None:
        for each in taken_over:
            signal.signal(each, lambda *_: None)
        timer = threading.Timer(_TIDYING_SECONDS, end_now)
        timer.daemon = True
        timer.start()
        # Listed now, since a grandchild cannot be found once its parent has ended.
        started.extend(_descendants())
        raise KeyboardInterrupt

    # Registered first, so that it runs after libraries have ended their own helpers in good order.
    atexit.register(kill_children)
    for number in taken_over:
        signal.signal(number, on_interrupt)
    try:
        yield
    except KeyboardInterrupt:
        has_unwound.set()
        raise
    finally:
        for number in taken_over:
            if signal.getsignal(number) is on_interrupt:
                signal.signal(number, usual[number])


def _descendants() -> list["psutil.Process"]:
    import psutil  # Slow to import.

    return psutil.Process().children(recursive=True)


def _kill(processes: list["psutil.Process"]) -> None:
    import psutil

    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
