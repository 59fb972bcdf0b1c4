"""The shop. GET / lists the products, POST / orders one, and GET /up is the health check."""
import os
import signal
import sys
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import psycopg2

from database import transaction

TITLE = os.environ.get("SHOP_TITLE", "The shop")


def front_page(cursor):
    cursor.execute("SELECT name FROM products ORDER BY name")
    buttons = "".join(f'<button name="product" value="{escape(name)}">{escape(name)}</button>' for (name,) in cursor)
    return 200, f'<h1>{escape(TITLE)}</h1><form method="post">{buttons}</form>'


def place_order(cursor, product):
    cursor.execute("INSERT INTO orders (product) SELECT name FROM products WHERE name = %s", [product])
    return (200, "Thank you for your order.") if cursor.rowcount else (404, "We do not sell that.")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        pages = {"/": front_page, "/up": lambda cursor: (200, "Up")}
        self.answer(pages.get(self.path, lambda cursor: (404, "There is no such page.")))

    def do_POST(self):
        length = min(int(self.headers.get("Content-Length", 0)), 1000)
        form = parse_qs(self.rfile.read(length).decode(errors="replace"))
        self.answer(lambda cursor: place_order(cursor, form.get("product", ["Tea"])[0]))

    def answer(self, page):
        try:
            with transaction() as cursor:
                status, text = page(cursor)
        except psycopg2.Error as error:
            print(error, file=sys.stderr)
            status, text = 503, "The shop is closed for a moment."
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


# Exits at once if it cannot log in, so that a version with a wrong password never gets traffic.
with transaction():
    pass

# The first process of a container ignores SIGTERM unless it has a handler.
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
Server(("", int(os.environ.get("PORT", 8080))), Handler).serve_forever()
