"""Stalls that look like something else. The main thread is held up, and logs for how long."""

import json
import os
import signal
import socket
import sqlite3
import sys
import threading
import time


def log(event, **fields):
    print(json.dumps({"event": event, **fields}, separators=(",", ":")), flush=True)


def timed(function, *arguments):
    start_ns = time.monotonic_ns()
    function(*arguments)
    return time.monotonic_ns() - start_ns


def busy_database():
    holder = sqlite3.connect("db", isolation_level=None, check_same_thread=False)
    holder.execute("CREATE TABLE orders (id)")
    writer = sqlite3.connect("db", isolation_level=None, timeout=30)
    holder.execute("BEGIN IMMEDIATE")
    threading.Timer(0.5, holder.rollback).start()
    return timed(writer.execute, "BEGIN IMMEDIATE")


def small_writes():
    listener = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(listener.getsockname())
    server, _ = listener.accept()

    def answer():
        while server.recv(2, socket.MSG_WAITALL):
            server.send(b"!")

    def ask():
        client.send(b"a")
        client.send(b"b")
        client.recv(1)

    threading.Thread(target=answer, daemon=True).start()
    return max(timed(ask) for _ in range(10))


def many_descriptors():
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    return max(timed(os.dup, 1) for _ in range(600))


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
log("ready")
signal.sigwait([signal.SIGUSR1])
log("stall", duration_ns=globals()[sys.argv[1]]())
log("done")
signal.pause()
