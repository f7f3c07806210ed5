"""A loopback proxy in front of a test's MLflow server, which misbehaves on demand."""

import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FaultyProxy(ThreadingHTTPServer):
    """`fault(path)` gives None, `500`, `hang`, `refuse` or `lose reply` for each request."""

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port = upstream_port
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda path: None
        self.requests = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        fault = self.server.fault(self.path)
        if fault == "hang":
            self.server.closing.wait()
        elif fault == "500":
            # As a careless gateway might, it quotes the request's credentials.
            self.answer(500, f"Broken for {self.headers.get('Authorization')}".encode())
        elif fault != "refuse":
            upstream = HTTPConnection("127.0.0.1", self.server.upstream_port)
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            content = reply.read()
            upstream.close()
            if fault != "lose reply":
                self.answer(reply.status, content)

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def answer(self, status, content):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
