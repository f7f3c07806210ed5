"""Waiting for things that other processes do."""

import time

import psutil


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def children(module):
    return [
        child for child in psutil.Process().children() if not has_ended(child) and module in child.cmdline()
    ]
