"""A small service that is stuck in maintenance. Told to resume, it says yes at once and takes two seconds to do it."""

import json
import math
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


class Service(BaseHTTPRequestHandler):
    resumes_at = math.inf

    def do_GET(self):
        serving = time.monotonic() > Service.resumes_at
        self.answer(200 if serving else 503, "serving" if serving else "in maintenance")

    def do_POST(self):
        if json.loads(self.rfile.read(int(self.headers["Content-Length"]))) == {"maintenance": False}:
            Service.resumes_at = min(Service.resumes_at, time.monotonic() + 2)
        self.answer(202, "done")

    def answer(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


HTTPServer(("127.0.0.1", 8302), Service).serve_forever()
