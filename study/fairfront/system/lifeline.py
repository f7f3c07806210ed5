"""Lets a child process outlive no parent: its input is a pipe that only the parent holds open."""

import threading
from collections.abc import Callable


def watch_parent(on_end: Callable[[], object], on_line: Callable[[str], None] = lambda _: None) -> None:
    """From a thread, passes on what the parent writes, and calls `on_end` when it goes, however it goes."""

    def watch() -> None:
        # Unbuffered, since Python aborts at exit if a thread holds a buffer's lock.
        with open(0, "rb", buffering=0, closefd=False) as pipe:
            for line in pipe:
                on_line(line.decode().strip())
        on_end()

    threading.Thread(target=watch, daemon=True).start()
