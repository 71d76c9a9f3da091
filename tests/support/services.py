"""Servers on loopback for what can't run here: someone's web service, and a model's provider."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import platformdirs


class Response(NamedTuple):
    """An HTTP response. A status of 0 drops the connection."""

    status: int = 200
    body: object = b""
    headers: tuple = ()


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        request = Request(self.command, self.path, {key.lower(): value for key, value in self.headers.items()}, body)
        self.server.requests.append(request)
        status, body, headers = self.server.answer(request)
        if not status:
            return
        kind = (
            "application/json" if isinstance(body, dict) else "text/html" if "<p" in str(body)[:999] else "text/plain"
        )
        data = body if isinstance(body, bytes) else (json.dumps(body) if isinstance(body, dict) else body).encode()
        self.send_response(status)
        for name, value in ({"Content-Type": kind, "Content-Length": len(data)} | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


class HttpService(ThreadingHTTPServer):
    """An HTTP server that records its requests.

    `routes` maps a path to its body, to a Response, or to a function that gives either.
    """

    def __init__(self, host="127.0.0.1", tls=None):
        super().__init__((host, 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url, self.routes, self.requests = f"http://{host}:{self.server_port}", {}, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that has gone away is what several tests are about."""

    def answer(self, request):
        found = self.routes.get(request.path, Response(404, "no such page"))
        found = found(request) if callable(found) else found
        return found if isinstance(found, Response) else Response(200, found)


def api_error(status, code, headers=()):
    """An error as OpenAI's API sends it."""
    return Response(
        status, {"error": {"message": f"Sorry: {code}", "type": code, "param": None, "code": code}}, headers
    )


def completion(text, finish="stop", counted=True, sent=100):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
    usage = {"usage": {"prompt_tokens": sent, "completion_tokens": 20, "total_tokens": sent + 20}} if counted else {}
    return Response(
        200, {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], **usage}
    )


class ScriptedModel(HttpService):
    """OpenAI's chat completions and Anthropic's messages. Each reply is used in turn, and the last for ever."""

    def __init__(self, home):
        super().__init__()
        self.replies = []
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            # Where Redis and bubblewrap are, on a machine that had to fetch them.
            "XDG_CACHE_HOME": str(platformdirs.user_cache_path()),
            "MISSION_MODEL": "openai-chat:gpt-4o",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "a-test-key",
        }

    def script(self, *replies):
        """Set the replies. Each is text, an object to say as JSON, a Response, or a function from the prompt to one."""
        self.replies, self.requests = list(replies) or [api_error(400, "unscripted")], []

    @property
    def prompts(self):
        return [self.prompt(request) for request in self.requests]

    def prompt(self, request):
        return "\n".join(str(message["content"]) for message in json.loads(request.body)["messages"])

    def answer(self, request):
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        reply = reply(self.prompt(request)) if callable(reply) else reply
        if isinstance(reply, Response):
            return reply
        text = reply if isinstance(reply, str) else json.dumps(reply)
        if "/messages" not in request.path:
            return completion(text)
        message = {"id": "m", "type": "message", "role": "assistant", "model": json.loads(request.body)["model"]}
        usage = {"input_tokens": 100, "output_tokens": 20}
        if not json.loads(request.body).get("stream"):
            return Response(
                200, message | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}
            )
        events = [
            {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 0}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return Response(200, stream, [("Content-Type", "text/event-stream")])
