"""An OTLP receiver on loopback, which decodes with OpenTelemetry's own protobuf classes."""

import gzip
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from .upstream import Server


def as_dict(attributes):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}


@dataclass
class Span:
    wire: trace_pb2.Span
    resource: dict
    scope: str

    @property
    def attributes(self):
        return as_dict(self.wire.attributes)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        collector = self.server.collector
        body = self.rfile.read(int(self.headers["content-length"]))
        collector.requests.append((self.path, self.headers))
        collector.may_answer.wait()
        status = collector.failures.pop() if collector.failures else 200
        if status == 200:
            is_packed = self.headers["content-encoding"] == "gzip"
            batch = ExportTraceServiceRequest.FromString(
                gzip.decompress(body) if is_packed else body
            )
            collector.spans += [
                Span(span, as_dict(source.resource.attributes), scoped.scope.name)
                for source in batch.resource_spans
                for scoped in source.scope_spans
                for span in scoped.spans
            ]
        self.send_response(status)
        self.end_headers()

    def log_message(self, *args):
        pass


class Collector:
    def __init__(self):
        self.spans, self.requests = [], []
        self.failures = []  # the statuses of its next answers
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.collector = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def tree(self, parent=""):
        """The spans under this id, each as its tool, its `error.type` and its children, if any."""
        described = []
        for span in sorted(self.spans, key=lambda span: span.wire.start_time_unix_nano):
            if span.wire.parent_span_id.hex() == parent:
                tool, error = span.attributes["gen_ai.tool.name"], span.attributes.get("error.type")
                assert span.wire.name == f"execute_tool {tool}"
                assert (span.wire.status.code == span.wire.status.STATUS_CODE_ERROR) == bool(error)
                parts = [part for part in (error, self.tree(span.wire.span_id.hex())) if part]
                described.append((tool, *parts) if parts else tool)
        return described

    def close(self):
        self.may_answer.set()
        self.server.shutdown()
        self.server.server_close()
