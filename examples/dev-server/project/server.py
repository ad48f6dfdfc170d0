"""A dev server that counts its visits in memory, and reads name.txt at each."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from wsgiref.simple_server import make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from greeting import greet

visits = itertools.count(1)


def app(_: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
    start("200 OK", [("Content-Type", "text/plain")])
    name = Path("name.txt").read_text().strip()
    return [f"{greet(name)} Visit {next(visits)}.\n".encode()]


server = make_server("127.0.0.1", 3000, app)
print("Listening on port 3000")
server.serve_forever()
