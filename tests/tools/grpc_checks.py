"""Calls the Library service in every way. The arguments are the address, a faulty glslc and dxc."""

import os
import queue
import sys
import urllib.parse

import grpc
from shadercache.v1 import harness_pb2 as verdicts
from shadercache.v1 import library_pb2_grpc
from shadercache.v1.library_pb2 import CompileCall

address, faulty, dxc = sys.argv[1:]
# Recent releases of grpcio send this authority by themselves.
authority = urllib.parse.quote(address.removeprefix("unix:/"), safe="")
channel = grpc.insecure_channel(address, [("grpc.default_authority", authority)])
library = library_pb2_grpc.LibraryStub(channel)
SOURCE = {"a.comp": b'#version 450\n#include "size.h"\nvoid main() {}\n'}
HEADER = {"size.h": b"layout(local_size_x = 2) in;\n"}
GLSLC = ["glslc", "a.comp", "-o", "a.spv"]
HANGS = {"command": [faulty, "a.frag", "-o", "a.spv"], "files": {"a.frag": b"hang"}}


def expect(verdict, said, **fields):
    reply = library.Compile(CompileCall(**fields), timeout=60)
    assert reply.verdict == verdict and said in reply.message + reply.stderr.decode(), reply
    return reply


# The header is on the disk in that folder, and the daemon must not read it.
assert os.path.exists("size.h")
expect(verdicts.VERDICT_REJECTED, "size.h", command=GLSLC, files=SOURCE, working_folder=os.getcwd())
expect(verdicts.VERDICT_INVALID, "not among the files", command=GLSLC, working_folder=os.getcwd())
expect(verdicts.VERDICT_INVALID, "no command")
expect(verdicts.VERDICT_INVALID, "not a known compiler", command=["true"])
expect(verdicts.VERDICT_INVALID, "not absolute", command=GLSLC, working_folder="here")
expect(verdicts.VERDICT_FAILED, "-E is not cached", command=["glslc", "-E", "a.comp"], files=SOURCE)
expect(verdicts.VERDICT_TIMED_OUT, "deadline", timeout_millis=200, **HANGS)
pixels = {"p.hlsl": b"float4 Shade() : SV_Target { return 1; }"}
line = [dxc, "-T", "ps_6_0", "-E", "Shade", "p.hlsl", "-Fo", "p.dxil"]
assert expect(verdicts.VERDICT_OK, "", command=line, files=pixels).outputs["p.dxil"][:4] == b"DXBC"

calls = queue.SimpleQueue()
replies = library.Stream(iter(calls.get, None), timeout=60)
calls.put(CompileCall(id=1, command=GLSLC, common_files=SOURCE, answers_questions=True))
question = next(replies)
assert (question.id, list(question.wanted)) == (1, ["size.h"]), question
calls.put(CompileCall(id=1, files=HEADER))
asked = next(replies)
assert asked.verdict == verdicts.VERDICT_OK and not asked.hit, asked
assert asked.program.endswith("/glslc") and len(asked.toolchain_digest) == 64

calls.put(CompileCall(id=2, **HANGS))
for number in range(3, 600):
    calls.put(CompileCall(id=number, command=GLSLC, files=HEADER))
hits = [next(replies) for _ in range(3, 600)]
assert sorted(hit.id for hit in hits) == list(range(3, 600))
assert all(hit.hit and hit.outputs["a.spv"] == asked.outputs["a.spv"] for hit in hits)
calls.put(CompileCall(id=2, cancel=True))
calls.put(None)
assert [(reply.id, reply.verdict) for reply in replies] == [(2, verdicts.VERDICT_CANCELLED)]
print("done")
