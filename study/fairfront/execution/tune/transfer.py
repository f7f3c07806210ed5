"""Sends a value with large arrays through a pipe, without the copies that pickling them would make."""

import pickle
from multiprocessing.connection import Connection
from typing import Any


def send_large(connection: Connection, value: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    connection.send((outline, len(buffers)))
    for buffer in buffers:
        connection.send_bytes(buffer.raw())


def receive_large(connection: Connection) -> Any:
    """The value, with its arrays read-only."""
    outline, count = connection.recv()
    return pickle.loads(outline, buffers=[connection.recv_bytes() for _ in range(count)])
