"""A counter that exists only in memory. GET / reads it, and GET /add/N adds N."""

import os
import socket

server = socket.create_server(("127.0.0.1", 8000))

# The parent ends only now that the port listens, so its end means "ready".
if pid := os.fork():
    print("pid", pid)
    raise SystemExit
os.setsid()

count = 0
while True:
    client, _ = server.accept()
    try:
        with client, client.makefile("rb") as request:
            path = request.readline().split()[1]
            while request.readline().strip():
                pass
            count += int(path.removeprefix(b"/add").strip(b"/") or 0)
            client.sendall(b"HTTP/1.0 200 OK\r\n\r\ncount %d\n" % count)
    except (IndexError, OSError, ValueError):
        pass  # one bad request must not end the count
