"""A scripted model, at four providers' wire protocols. It has the agent mend src/calc.py, and then says so."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMAND = "sed -i 's/a - b/a + b/' src/calc.py && echo EDITED-$((6 * 7))"
EDIT_BLOCK = "src/calc.py\n```\n<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n```\n"
WORDS = "Addition now adds."


def anthropic(body, acts):
    call = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": COMMAND})}
    usage = {"input_tokens": 100, "output_tokens": 20}
    message = {"id": f"msg_{acts}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": call if acts else {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": delta if acts else {"type": "text_delta", "text": WORDS}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if acts else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(_, acts):
    call = {"type": "function_call", "call_id": "c1", "name": "exec_command", "arguments": json.dumps({"cmd": COMMAND})}
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": WORDS}]}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    return [
        {"type": "response.created", "response": {"id": "r1"}},
        {"type": "response.output_item.done", "item": call if acts else said},
        {"type": "response.completed", "response": {"id": "r1", "usage": usage}},
    ]


def gemini(_, acts):
    part = {"functionCall": {"name": "run_shell_command", "args": {"command": COMMAND}}} if acts else {"text": WORDS}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120}
    return [
        {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    ]


def chat(body, acts):
    function = {"name": "bash", "arguments": json.dumps({"command": COMMAND, "description": "Mend it"})}
    call = {"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": function}]}
    message = {"role": "assistant"} | (call if acts else {"content": WORDS if body.get("stream") else EDIT_BLOCK})
    choice = {
        "index": 0,
        "delta" if body.get("stream") else "message": message,
        "finish_reason": "tool_calls" if acts else "stop",
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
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
        # Only an agent that was given the task and its key gets any help.
        if not (provider and "Make 2 + 3 come to 5" in text and "a-test-key" in str(self.headers)) or "OUTAGE" in text:
            self.send_error(400, "This request is refused")
            return
        events = provider(body, bool(body.get("tools")) and "EDITED-42" not in text)
        streams = body.get("stream") or "stream" in path
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write((f"{name}data: {json.dumps(event)}\n\n" if streams else json.dumps(event)).encode())
        if streams and provider is chat:
            self.wfile.write(b"data: [DONE]\n\n")


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()
