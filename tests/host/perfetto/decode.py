"""Prints a Perfetto file as JSON, as Perfetto's own protobuf classes read it. It fails on a field that they lack."""

import json
import sys

from google.protobuf.json_format import MessageToDict
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

with open(sys.argv[1], "rb") as file:
    trace = Trace.FromString(file.read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "the file has fields that Perfetto does not know"
print(json.dumps(MessageToDict(trace, preserving_proto_field_name=True)["packet"]))
