"""A scripted model, at four providers' wire protocols. It has the agent mend src/calc.py, and then says so.

The agent first runs `probe.sh`, if its folder has one. A word in its prompt changes the script: with OUTAGE the request
is refused, with ENDLESS the agent is never told that it is done, and with LIMITED it meets a rate limit.
"""

import itertools
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMAND = "[ ! -e probe.sh ] || bash probe.sh; sed -i 's/a - b/a + b/' src/calc.py && echo EDITED-$((6 * 7))"
EDIT_BLOCK = "src/calc.py\n```\n<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n```\n"
WORDS = "Addition now adds."
KEY = "a-test-key"
IDS = itertools.count()


def anthropic(body, acts, sent):
    call = {"type": "tool_use", "id": f"toolu_{next(IDS)}", "name": "Bash", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": COMMAND})}
    usage = {"input_tokens": sent, "output_tokens": 20}
    message = {"id": f"msg_{next(IDS)}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": call if acts else {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": delta if acts else {"type": "text_delta", "text": WORDS}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if acts else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(body, acts, sent):
    call = {
        "type": "function_call",
        "call_id": f"c{next(IDS)}",
        "name": "exec_command",
        "arguments": json.dumps({"cmd": COMMAND}),
    }
    if "tools" not in body:
        # Codex offers its newer models one tool, which runs JavaScript.
        code = f"text(await tools.exec_command({call['arguments']}))"
        call = {"type": "custom_tool_call", "call_id": call["call_id"], "name": "exec", "input": code}
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": WORDS}]}
    usage = {"input_tokens": sent, "output_tokens": 20, "total_tokens": sent + 20}
    return [
        {"type": "response.created", "response": {"id": "r1"}},
        {"type": "response.output_item.done", "item": call if acts else said},
        {"type": "response.completed", "response": {"id": "r1", "usage": usage}},
    ]


def gemini(_, acts, sent):
    part = {"functionCall": {"name": "run_shell_command", "args": {"command": COMMAND}}} if acts else {"text": WORDS}
    usage = {"promptTokenCount": sent, "candidatesTokenCount": 20, "totalTokenCount": sent + 20}
    return [
        {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    ]


def chat(body, acts, sent):
    function = {"name": "bash", "arguments": json.dumps({"command": COMMAND, "description": "Mend it"})}
    call = {"tool_calls": [{"index": 0, "id": f"c{next(IDS)}", "type": "function", "function": function}]}
    message = {"role": "assistant"} | (call if acts else {"content": WORDS if body.get("stream") else EDIT_BLOCK})
    choice = {
        "index": 0,
        "delta" if body.get("stream") else "message": message,
        "finish_reason": "tool_calls" if acts else "stop",
    }
    usage = {"prompt_tokens": sent, "completion_tokens": 20, "total_tokens": sent + 20}
    return [
        {
            "id": "r1",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [choice],
            "usage": usage,
        }
    ]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        body, path = json.loads(text), self.path.partition("?")[0]
        endings = {"/messages": anthropic, "/responses": responses, "Content": gemini, "/completions": chat}
        provider = next((provider for ending, provider in endings.items() if path.endswith(ending)), None)
        self.server.bodies.append(text)
        if "LIMITED" in text:
            self.send_response(429)
            self.send_header("Retry-After", "1800")
            self.end_headers()
            return
        # Only an agent that was given the task and its key gets any help.
        if not (provider and "Make 2 + 3 come to 5" in text and KEY in str(self.headers)) or "OUTAGE" in text:
            self.send_error(400, "This request is refused")
            return
        has_tools = bool(body.get("tools")) or "additional_tools" in text
        events = provider(body, has_tools and ("EDITED-42" not in text or "ENDLESS" in text), self.server.tokens)
        streams = body.get("stream") or "stream" in path
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write((f"{name}data: {json.dumps(event)}\n\n" if streams else json.dumps(event)).encode())
        if streams and provider is chat:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


def serving(port=0):
    server = ThreadingHTTPServer(("127.0.0.1", port), Model)
    server.bodies, server.tokens, server.url = [], 100, f"http://127.0.0.1:{server.server_port}"
    return server


if __name__ == "__main__":
    serving(int(sys.argv[1])).serve_forever()
