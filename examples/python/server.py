"""A backend on the standard library that speaks Countersign's `frames` protocol."""

import json
import os
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import countersign
from scripted_model import calls_for, reply_to

ORDERS: dict[str, dict[str, Any]] = {
    "A-1": {"total": 48_000, "refunds": [], "customer": {"id": "C-1", "card": "4242"}},
    "A-2": {"total": 12_500, "refunds": [], "customer": {"id": "C-2", "card": "4444"}},
}


@countersign.guard
def lookup_order(orderId: str) -> dict[str, Any]:
    """Look up an order by its id."""
    return ORDERS[orderId]


@countersign.guard
def refund_order(orderId: str, amount: float) -> dict[str, Any]:
    """Refund an order, in whole or in part."""
    ORDERS[orderId]["refunds"].append(amount)
    return {"orderId": orderId, "refunds": ORDERS[orderId]["refunds"]}


TOOLS: dict[str, Callable[..., object]] = {
    "lookup_order": lookup_order,
    "refund_order": refund_order,
}


class Chat(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            with countersign.relayed("assistant", self.headers) as run:
                offered = run.discover(TOOLS)
                # The gateway sends `resume` in place of a message once a deferred call is approved.
                approved = [(c["callId"], c["tool"], c["input"]) for c in body.get("resume", [])]
                self.stream_reply(approved or calls_for(body["message"], offered))
        except countersign.CountersignError as error:
            self.send_error(403, explain=str(error))

    def stream_reply(self, calls: list[tuple[str, str, dict[str, Any]]]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.finished = threading.Event()
        threading.Thread(target=self.keep_alive, daemon=True).start()
        try:
            outputs = [self.call_tool(*call) for call in calls]
            self.send_frame(type="text", text=reply_to(outputs), iteration=2)
            self.send_frame(type="done")
        finally:
            self.finished.set()

    def call_tool(self, call_id: str, tool: str, arguments: dict[str, Any]) -> object:
        self.send_frame(
            type="tool_call", toolCallId=call_id, tool=tool, input=arguments, iteration=1
        )
        try:
            with countersign.tool_call(call_id):
                output, is_error = TOOLS[tool](**arguments), False
        except countersign.CallDeniedError as denial:
            output, is_error = denial.result, True
        except (countersign.EditedCallError, countersign.OutputWithheldError) as error:
            output, is_error = str(error), True
        except Exception:
            output, is_error = "the tool failed", True
        self.send_frame(type="tool_result", toolCallId=call_id, output=output, isError=is_error)
        return output

    def send_frame(self, **frame: object) -> None:
        self.wfile.write(f"data: {json.dumps(frame)}\n\n".encode())

    def keep_alive(self) -> None:
        """Proxies cut a stream that stays idle while a person thinks."""
        while not self.finished.wait(15):
            self.wfile.write(b":\n\n")


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT") or 8788)), Chat)
    print(f"Python backend listening on http://127.0.0.1:{server.server_port} (model: scripted)")
    server.serve_forever()
