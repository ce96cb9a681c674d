"""Imitates a simulator in another process: simulator_server.py SOCKET|- HABIT MS

The server replies to each byte with one byte, after MS milliseconds. HABIT says how it spends them:

    compute    uses a core, in a process for each client
    queue      waits, for one client at a time
    crowd      waits, for all clients at once, but MS for each client that is connected
"""

import socket
import socketserver
import sys
import threading
import time

path, habit, seconds = sys.argv[1], sys.argv[2], float(sys.argv[3]) / 1000
lock, clients = threading.Lock(), set()


def answer(client, *_):
    clients.add(client)
    while client.recv(1):
        if habit == "compute":
            until = time.thread_time() + seconds
            while time.thread_time() < until:
                sum(range(100))
        elif habit == "queue":
            with lock:
                time.sleep(seconds)
        else:
            time.sleep(seconds * len(clients))
        client.sendall(b".")
    clients.remove(client)


class Forking(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = 1024


if path == "-":
    answer(socket.socket(fileno=0))
else:
    server = Forking if habit == "compute" else socketserver.ThreadingUnixStreamServer
    server.request_queue_size = 1024
    server(path, answer).serve_forever()
