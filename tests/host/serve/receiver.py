"""An OTLP/HTTP receiver on loopback that decodes with the reference package.

    receiver.py ANSWER,... [CERTIFICATE KEY CLIENT_AUTHORITY]

It prints its port, and then each request as a line of JSON. The last answer repeats. An answer is
a status, STATUS:RETRY_AFTER, `partial`, `hang`, `drop`, or one of BODIES, which come with status 200.
"""

import gzip
import http.server
import json
import ssl
import sys
import threading
import time

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as service

answers = sys.argv[1].split(",")
lock = threading.Lock()
BODIES = {
    "page": ("text/html; charset=utf-8", b"<!DOCTYPE html><title>Sign in</title>"),
    "long-page": ("text/html", b"<html>" + b" " * 200_000),
    "json-error": ("application/json", b'{"error": "sign in"}'),
    "json": ("application/json", b'{"partialSuccess": {}}'),
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        arrived_s = time.monotonic()
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        request = service.ExportMetricsServiceRequest.FromString(body)
        size = request.ByteSize()
        request.DiscardUnknownFields()
        seen = {
            "path": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "arrived_s": arrived_s,
            "unknown_bytes": size - request.ByteSize(),
            "body": MessageToDict(request),
        }
        with lock:
            answer = answers.pop(0) if len(answers) > 1 else answers[0]
            print(json.dumps(seen), flush=True)
        if answer == "hang":
            threading.Event().wait()
        elif answer != "drop":
            self.reply(answer)

    def reply(self, answer):
        response = service.ExportMetricsServiceResponse()
        if answer == "partial":
            response.partial_success.rejected_data_points = 3
            response.partial_success.error_message = "too old"
        content_type, body = BODIES.get(answer, ("application/x-protobuf", response.SerializeToString()))
        status, _, retry_after = ("200" if answer in ["partial", *BODIES] else answer).partition(":")
        self.send_response(int(status))
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if sys.argv[2:]:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=sys.argv[4])
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(sys.argv[2], sys.argv[3])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready", server.server_port, sep="\n", flush=True)
server.serve_forever()
