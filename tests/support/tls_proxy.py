"""A reverse proxy on loopback that ends TLS, and forwards `Host` and `X-Forwarded-Proto` as nginx is told to."""

import ssl
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HOP_BY_HOP = ("connection", "transfer-encoding", "content-length")


@contextmanager
def tls_proxy(upstream, certificate, key):
    """Yield the https URL at which `upstream` is served."""

    class Forwarder(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            with closing(HTTPConnection(urlsplit(upstream).netloc)) as connection:
                connection.request(self.command, self.path, body, {**self.headers, "X-Forwarded-Proto": "https"})
                reply = connection.getresponse()
                content = reply.read()
            self.send_response_only(reply.status)
            for name, value in [
                *(h for h in reply.getheaders() if h[0] not in HOP_BY_HOP),
                ("content-length", len(content)),
            ]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = forward

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        # A browser drops its first connection to a certificate that it doesn't know.
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"https://localhost:{server.server_port}"
        finally:
            server.shutdown()
