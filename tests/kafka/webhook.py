"""A receiver of notifications, which refuses those to the paths in `away`."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_away = self.path in self.server.away
        self.server.posts.append((self.path, is_away, body))
        self.send_response(503 if is_away else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def running_webhook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.posts, server.away, server.url = [], set(), f"http://127.0.0.1:{server.server_port}"
        server.taken = lambda path: [body for at, refused, body in server.posts if at == path and not refused]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
