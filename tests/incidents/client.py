"""Usage: client.py CLIENTS PAUSE_MS PROTOCOL ARGUMENT...

Each client keeps its connection and repeats one request, with a pause between, until SIGTERM.
Every answered request prints a line of JSON, timed by the client's own clocks. The protocols:

    http PORT PATH         a GET that must be answered with 200
    tcp PORT TEXT          sends TEXT, and takes whatever arrives next for the answer
    pipe LINE COMMAND...   writes LINE to a command such as psql, and reads a line back
"""

import http.client
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def connect_http(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", int(port))

    def ask():
        connection.request("GET", path)
        reply = connection.getresponse()
        reply.read()
        return reply.status == 200

    return ask


def connect_tcp(port, text):
    connection = socket.create_connection(("127.0.0.1", int(port)))

    def ask():
        connection.sendall(text.encode())
        return connection.recv(65536)

    return ask


def connect_pipe(line, *command):
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask():
        os.write(child.stdin.fileno(), f"{line}\n".encode())
        return child.stdout.readline()

    return ask


PROTOCOLS = {"http": connect_http, "tcp": connect_tcp, "pipe": connect_pipe}


def repeat(ask, pause_ms):
    while signal.SIGTERM not in signal.sigpending():
        wall_s, start_ns = time.time(), time.monotonic_ns()
        if not ask():
            raise RuntimeError("the request failed")
        duration_ns = time.monotonic_ns() - start_ns
        request = {"wall_s": wall_s, "start_ns": start_ns, "duration_ns": duration_ns}
        os.write(sys.stdout.fileno(), f"{json.dumps(request)}\n".encode())
        time.sleep(random.uniform(0.5, 1.5) * pause_ms / 1000)


def main(count, pause_ms, protocol, *arguments):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    clients = [PROTOCOLS[protocol](*arguments) for _ in range(int(count))]
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(lambda ask: repeat(ask, float(pause_ms)), clients))


main(*sys.argv[1:])
