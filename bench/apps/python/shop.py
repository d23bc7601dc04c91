"""A shop on Django's Redis cache. Each caller is a thread with its own cache backend, as in any Django server.

Arguments: PORT DATABASE_PORT STYLE
"""

import socketserver
import sys
from dataclasses import dataclass

import pymysql
from django.conf import settings
from django.core.cache.backends.redis import RedisCache
from pymysql.cursors import Cursor

HOST = "127.0.0.1"
UNCACHED = object()


@dataclass
class Shop:
    """Caches with get_or_set, which refills by SET NX."""

    cache: RedisCache
    database: Cursor

    def load(self, product: str) -> object:
        self.database.execute("SELECT product(%s)", [product])
        return self.database.fetchall()[0][0]

    def get(self, product: str) -> object:
        return self.cache.get_or_set(f"product:{product}", lambda: self.load(product))

    def answer(self, verb: str, product: str) -> str:
        try:
            if verb == "evict":
                self.cache.delete(f"product:{product}")
                return "ok"
            if verb == "visit":
                self.cache.get(f"session:{product}")
                self.cache.set(f"session:{product}", "signed in", 1800)
                return "ok"
            name = self.get(product)
        except Exception as error:  # noqa: BLE001 - whatever reaches Django's handler is an HTTP 500
            return f"error {type(error).__name__}: {str(error)!r}"
        return "none" if name is None else f"found {name}"


class GetThenSet(Shop):
    """Caches with get and set."""

    def get(self, product: str) -> object:
        name = self.cache.get(f"product:{product}", UNCACHED)
        if name is UNCACHED:
            name = self.load(product)
            self.cache.set(f"product:{product}", name)
        return name


class Caller(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        opening = self.rfile.readline().decode().split()
        if not opening:
            return
        _, _, redis_port, ttl = opening
        cache = RedisCache(f"redis://{HOST}:{redis_port}", {"TIMEOUT": int(ttl)})
        style = {"get-or-set": Shop, "set": GetThenSet}[sys.argv[3]]
        port = int(sys.argv[2])
        with pymysql.connect(host=HOST, port=port, user="root", database="test", autocommit=True) as database:
            shop = style(cache, database.cursor())
            self.wfile.write(b"ok\n")
            for line in self.rfile:
                self.wfile.write(f"{shop.answer(*line.decode().split())}\n".encode())


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 1024


if __name__ == "__main__":
    settings.configure()
    Server((HOST, int(sys.argv[1])), Caller).serve_forever()
