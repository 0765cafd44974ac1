"""Streams shaders through a daemon with nothing but gRPC and stubs that protoc generates.

    python3 -m grpc_tools.protoc -I proto --python_out=. --grpc_python_out=. \\
        proto/shadercache/v1/{harness,compile,records}.proto
    PYTHONPATH=. python3 examples/python/stream.py ADDRESS

ADDRESS is unix:SOCKET or HOST:PORT. A token is taken from SHADERCACHE_TOKEN.
"""

import os
import sys

import grpc
from shadercache.v1 import harness_pb2 as pb
from shadercache.v1 import harness_pb2_grpc


def build(size: int) -> object:
    source = f"#version 450\nlayout(local_size_x = {size}) in;\nvoid main() {{}}\n"
    shader = pb.Shader(source=source.encode(), stage=pb.SHADER_STAGE_COMPUTE, validate=True)
    return pb.HarnessCall(id=size, build=shader)


def main() -> None:
    token = os.environ.get("SHADERCACHE_TOKEN")
    metadata = [("authorization", f"Bearer {token}")] if token else []
    with grpc.insecure_channel(sys.argv[1]) as channel:
        harness = harness_pb2_grpc.HarnessStub(channel)

        # A size of 0 does not compile, and fails alone.
        for reply in harness.Stream(map(build, range(4)), metadata=metadata):
            print(f"size {reply.id}: {pb.Verdict.Name(reply.verdict)}, hit: {reply.hit}")
            print(reply.log, end="")

        pair = pb.KeyedValue(key=b"greeting", value=b"hello")
        harness.Call(pb.HarnessCall(put=pair), metadata=metadata)
        print("got", harness.Call(pb.HarnessCall(get=b"greeting"), metadata=metadata).data)


if __name__ == "__main__":
    main()
