"""A mock of OpenAI's and Anthropic's APIs, on loopback."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

VERDICT = '{"fine": true}'
ARGUMENTS = '{"city": "Oslo"}'


def completion(request):
    message = {"role": "assistant", "content": VERDICT}
    wants_tool = "tools" in request and request["messages"][-1]["role"] == "user"
    if wants_tool:
        function = {"name": "weather", "arguments": ARGUMENTS}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    head = {"id": "chat_1", "created": 1, "model": "gpt-4o"}
    if request.get("stream"):
        deltas = [{"role": "assistant", "content": VERDICT[:4]}, {"content": VERDICT[4:]}, {}]
        choices = [{"index": 0, "delta": d, "finish_reason": None if d else "stop"} for d in deltas]
        return [head | {"object": "chat.completion.chunk", "choices": [one]} for one in choices]
    choice = {"index": 0, "message": message}
    choice["finish_reason"] = "tool_calls" if wants_tool else "stop"
    usage = {"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 7}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage, "new": [1]}


def response(request):
    text = {"type": "output_text", "text": VERDICT, "annotations": []}
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "hm"}]},
        {"type": "function_call", "call_id": "c", "name": "weather", "arguments": ARGUMENTS},
        {"type": "message", "id": "m", "role": "assistant", "status": "completed"},
    ]
    output[-1]["content"] = [text]
    whole = {"id": "resp_1", "object": "response", "created_at": 1.0, "model": "gpt-4o"}
    whole |= {"output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    if not request.get("stream"):
        return whole
    return [
        {"type": "response.created", "sequence_number": 0, "response": whole | {"output": []}},
        {"type": "response.completed", "sequence_number": 1, "response": whole},
    ]


def message(request):
    content = [
        {"type": "text", "text": VERDICT},
        {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Oslo"}},
    ]
    whole = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude"}
    whole["usage"] = {"input_tokens": 3, "output_tokens": 4}
    if not request.get("stream"):
        return whole | {"content": content, "stop_reason": "tool_use"}
    deltas = [
        ({"text": ""}, {"type": "text_delta", "text": VERDICT}),
        ({"input": {}}, {"type": "input_json_delta", "partial_json": ARGUMENTS}),
    ]
    events = [{"type": "message_start", "message": whole | {"content": []}}]
    for index, (block, (empty, delta)) in enumerate(zip(content, deltas, strict=True)):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    end = {"delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 4}}
    return [*events, {"type": "message_delta"} | end, {"type": "message_stop"}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        make = {"completions": completion, "responses": response, "messages": message}
        reply = make[self.path.partition("?")[0].rpartition("/")[2]](request)
        self.send_response(200)
        for name in ("x-request-id", "request-id"):
            self.send_header(name, "req_1")
        if type(reply) is list:
            self.send_header("Content-Type", "text/event-stream")
            names = (f"event: {one['type']}\n" if "type" in one else "" for one in reply)
            body = "".join(f"{next(names)}data: {json.dumps(one)}\n\n" for one in reply)
        else:
            self.send_header("Content-Type", "application/json")
            body = json.dumps(reply)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    """Its `url` is for the clients, and its `requests` are the bodies that it was sent."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
