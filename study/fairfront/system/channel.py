"""Messages between a process and its child. A thread takes them in, so a sender never waits for a reader."""

import pickle
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any


class ChannelClosed(Exception):
    """The other process has ended, and all its messages have been read."""


class Channel:
    def __init__(self, connection: Connection, on_close: Callable[[], object] = lambda: None) -> None:
        """`on_close` is called from the receiving thread when the other process ends, however it ends."""
        self._connection = connection
        self._inbox: queue.SimpleQueue[list[bytes] | None] = queue.SimpleQueue()
        self._sending = threading.Lock()
        threading.Thread(target=self._listen, args=[on_close], name="channel", daemon=True).start()

    @property
    def is_open(self) -> bool:
        return not self._connection.closed

    def send(self, message: object) -> None:
        """If the other process has ended, the message is dropped and the next `receive` says so."""
        # Arrays travel beside the pickle, which would otherwise hold a copy of them.
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
        with self._sending, suppress(OSError):
            self._connection.send((outline, len(buffers)))
            for buffer in buffers:
                self._connection.send_bytes(buffer.raw())

    def receive(self, timeout: float | None = None) -> Any:
        """The next message, with its arrays read-only, or None if there is none within the timeout."""
        try:
            parts = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        if parts is None:
            self._inbox.put(None)
            raise ChannelClosed
        # Unpickling imports modules, which is safe only on the thread that imports the others.
        return pickle.loads(parts[0], buffers=parts[1:])

    def _listen(self, on_close: Callable[[], object]) -> None:
        with suppress(EOFError, OSError):
            while True:
                outline, count = self._connection.recv()
                self._inbox.put([outline, *(self._connection.recv_bytes() for _ in range(count))])
        with self._sending:
            self._connection.close()
        self._inbox.put(None)
        on_close()
