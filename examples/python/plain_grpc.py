"""Runs a compiler's command line on files from memory, with nothing but gRPC and generated stubs.

    python3 -m grpc_tools.protoc -I proto --python_out=. --grpc_python_out=. \\
        proto/shadercache/v1/{library,harness,compile,records}.proto
    PYTHONPATH=. python3 examples/python/plain_grpc.py unix:SOCKET
"""

import sys

import grpc
from shadercache.v1 import library_pb2, library_pb2_grpc

library = library_pb2_grpc.LibraryStub(grpc.insecure_channel(sys.argv[1]))
files = {
    "size.h": b"layout(local_size_x = SIZE) in;\n",
    "a.comp": b'#version 450\n#include "size.h"\nvoid main() {}\n',
}
command = ["glslc", "-DSIZE=8", "a.comp", "-o", "a.spv"]
reply = library.Compile(library_pb2.CompileCall(command=command, files=files))
print(f"hit: {reply.hit}, read {list(reply.inputs)}, wrote {list(reply.outputs)}", reply.message)
