"""A Flask application for gunicorn. A route that causes an incident answers with the ID of the
thread or the process that is to blame."""

import contextlib
import fcntl
import mmap
import os
import queue
import random
import socket
import sqlite3
import threading
import time

import flask
import psycopg2

app = flask.Flask(__name__)
pool = queue.Queue()
for _ in range(int(os.environ.get("POOL_SIZE", 0))):
    pool.put(psycopg2.connect(host=os.path.abspath("postgres"), user="nobody", dbname="postgres"))


def route(handler):
    return app.route(f"/{handler.__name__}")(handler)


def this_thread():
    return str(threading.get_native_id())


@contextlib.contextmanager
def transaction(statement):
    connection = pool.get()
    try:
        with connection, connection.cursor() as cursor:
            cursor.execute(statement)
            yield connection
    finally:
        pool.put(connection)


def compute_for(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(1000))


def call_gateway():
    time.sleep(1)


@route
def browse():
    # Each system call gives up the GIL.
    for _ in range(100):
        os.stat(".")
    return "ok"


@route
def crunch_numbers():
    compute_for(1.5)
    return this_thread()


@route
def varied():
    compute_for(0.005 * 8 ** random.random())
    return "ok"


@route
def pay():
    with transaction("UPDATE accounts SET balance = balance + 1"):
        return "ok"


@route
def pay_by_gateway():
    with transaction("UPDATE accounts SET balance = balance + 1"):
        call_gateway()
    return this_thread()


@route
def report():
    with transaction("SELECT count(md5(n::text)) FROM generate_series(1, 1500000) n") as connection:
        return str(connection.get_backend_pid())


@route
def look_up():
    return socket.getaddrinfo("payments.test.", 443, socket.AF_INET)[0][4][0]


@route
def count_visit():
    with contextlib.closing(sqlite3.connect("visits.db", isolation_level=None)) as database:
        database.executescript("PRAGMA synchronous = OFF; UPDATE visits SET total = total + 1")
    return "ok"


@route
def read_session():
    with open("session.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
    return "ok"


@route
def warm_cache():
    # Nagle's algorithm holds the second write back until the first is acknowledged.
    with socket.create_connection(("127.0.0.1", int(flask.request.args["port"]))) as cache:
        for _ in range(20):
            cache.sendall(b"GET ")
            cache.sendall(b"price\r\n")
            cache.recv(100)
    return this_thread()


@route
def scan():
    end = time.monotonic() + 1
    with open("catalogue", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
        while time.monotonic() < end:
            sum(pages[:: mmap.PAGESIZE])
    return this_thread()
