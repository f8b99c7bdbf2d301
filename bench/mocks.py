"""Behind nginx: a stream of timestamps and a sink for uploads. Beside it: a model that answers at once.

Asked to "Read N files", the model has the agent read one in each turn.
"""

import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Mock(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def begin(self) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()

    def do_PUT(self) -> None:
        while size := int(self.rfile.readline(), 16):
            self.rfile.read(size + 2)
        self.rfile.readline()
        self.begin()

    def do_GET(self) -> None:
        self.begin()
        for _ in range(400):
            time.sleep(0.005)
            self.wfile.write(f"data: {time.monotonic_ns()}\n\n".encode())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.begin()
        wanted, read = re.search(rb"Read (\d+) files", body), body.count(b'"type":"tool_result"')
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}, "end_turn"
        if wanted and read < int(wanted[1]):
            block, stop = {"type": "tool_use", "id": f"toolu_{read}", "name": "Read", "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps({"file_path": f"{read}.rs"})}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{read}", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
        events: list[dict[str, object]] = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]
        self.wfile.write("".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode())


for port in sys.argv[1:]:
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", int(port)), Mock).serve_forever).start()
