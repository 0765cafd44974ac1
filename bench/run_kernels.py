"""Runs compiled piglit kernels and checks their results.

    python3 bench/run_kernels.py host|opencl|cuda FOLDER [EVERY]

FOLDER is what bench/kernels.py leaves in bench/work/kernels. With Python alone, it can be taken to
a machine that has an NVIDIA GPU.
"""

import ctypes
import os
import re
import signal
import struct
import sys
from collections import Counter
from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Protocol

import piglit
from piglit import Case

LOCAL_BYTES = 1024
PASSED, FAILED, NOT_RUN = "right", "wrong", "nothing to check"


class Device(Protocol):
    def upload(self, data: bytearray) -> int: ...
    def download(self, buffer: int, size: int) -> bytes: ...
    def launch(self, case: Case, arguments: list[bytes | None]) -> None:
        """None stands for local memory."""


def pointers(values: list[bytes]) -> tuple[Any, Any]:
    """An array of the values' addresses, and what keeps them alive."""
    kept = [ctypes.create_string_buffer(value) for value in values]
    return (c_void_p * len(kept))(*map(ctypes.addressof, kept)), kept


def groups(case: Case) -> list[int]:
    return [whole // part for whole, part in zip(case.global_size, case.local_size, strict=True)]


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"the driver gave error {status}")


class Host:
    extension = ".so"

    def __init__(self, binary: Path) -> None:
        self.library, self.launcher = CDLL(str(binary)), CDLL(str(binary.with_name("launcher")))
        self.kept: list[Any] = []

    def upload(self, data: bytearray) -> int:
        # With room for alignment, and for the tests that run past their buffers.
        self.kept.append(ctypes.create_string_buffer(len(data) + 4096))
        address = -(-ctypes.addressof(self.kept[-1]) // 128) * 128
        ctypes.memmove(address, bytes(data), len(data))
        return address

    def download(self, buffer: int, size: int) -> bytes:
        return ctypes.string_at(buffer, size)

    def launch(self, case: Case, arguments: list[bytes | None]) -> None:
        values = [a or struct.pack("Q", self.upload(bytearray(LOCAL_BYTES))) for a in arguments]
        sizes = case.offset + groups(case) + case.local_size + [0] * 6
        item = struct.pack("15QIQ", *sizes, case.dimensions, 0)
        addresses, _kept = pointers(values)
        check(self.launcher.shadercache_launch(self.library[case.kernel], addresses, item))


class Cuda:
    extension = ".ptx"

    def __init__(self, binary: Path) -> None:
        self.cuda, self.module, context = CDLL("libcuda.so.1"), c_void_p(), c_void_p()
        check(self.cuda.cuInit(0))
        check(self.cuda.cuDevicePrimaryCtxRetain(byref(context), 0))
        check(self.cuda.cuCtxSetCurrent(context))
        check(self.cuda.cuModuleLoadData(byref(self.module), binary.read_bytes()))

    def upload(self, data: bytearray) -> int:
        buffer, size = c_uint64(), c_size_t(len(data))
        check(self.cuda.cuMemAlloc_v2(byref(buffer), size))
        check(self.cuda.cuMemcpyHtoD_v2(buffer, bytes(data), size))
        return buffer.value

    def download(self, buffer: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        check(self.cuda.cuMemcpyDtoH_v2(data, c_uint64(buffer), c_size_t(size)))
        return data.raw

    def launch(self, case: Case, arguments: list[bytes | None]) -> None:
        kernel = c_void_p()
        check(self.cuda.cuModuleGetFunction(byref(kernel), self.module, case.kernel.encode()))
        values = [a or struct.pack("Q", i * LOCAL_BYTES) for i, a in enumerate(arguments)]
        addresses, _kept = pointers(values)
        shape = [*groups(case), *case.local_size, len(values) * LOCAL_BYTES]
        check(self.cuda.cuLaunchKernel(kernel, *shape, None, addresses, None))
        check(self.cuda.cuCtxSynchronize())


class OpenCl:
    extension = ".spv"

    def __init__(self, binary: Path) -> None:
        self.cl, platform, device = CDLL("libOpenCL.so.1"), c_void_p(), c_void_p()
        check(self.cl.clGetPlatformIDs(1, byref(platform), None))
        check(self.cl.clGetDeviceIDs(platform, c_uint64(0xFFFFFFFF), 1, byref(device), None))
        self.context = self.create("Context", None, 1, byref(device), None, None)
        self.queue = self.create("CommandQueue", self.context, device, c_uint64(0))
        module = binary.read_bytes()
        self.program = self.create("ProgramWithIL", self.context, module, c_size_t(len(module)))
        check(self.cl.clBuildProgram(self.program, 0, None, None, None, None))

    def create(self, what: str, *arguments: object) -> c_void_p:
        function, status = self.cl[f"clCreate{what}"], ctypes.c_int()
        function.restype = c_void_p
        handle = c_void_p(function(*arguments, byref(status)))
        check(status.value)
        return handle

    def upload(self, data: bytearray) -> int:
        copy = c_uint64(1 << 5)
        return (
            self.create("Buffer", self.context, copy, c_size_t(len(data)), bytes(data)).value or 0
        )

    def download(self, buffer: int, size: int) -> bytes:
        data, span = ctypes.create_string_buffer(size), (c_size_t(0), c_size_t(size))
        read = self.cl.clEnqueueReadBuffer
        check(read(self.queue, c_void_p(buffer), 1, *span, data, 0, None, None))
        return data.raw

    def launch(self, case: Case, arguments: list[bytes | None]) -> None:
        kernel = self.create("Kernel", self.program, case.kernel.encode())
        for index, value in enumerate(arguments):
            size = c_size_t(len(value) if value else LOCAL_BYTES)
            check(self.cl.clSetKernelArg(kernel, index, size, value))
        shape = [(c_size_t * 3)(*n) for n in (case.offset, case.global_size, case.local_size)]
        enqueue = self.cl.clEnqueueNDRangeKernel
        check(enqueue(self.queue, kernel, case.dimensions, *shape, 0, None, None))


def run_case(device: Device, case: Case, listing: str) -> bool:
    """`listing` is what -vv printed; it tells which arguments are local."""
    described = re.findall(rf"^kernel {case.kernel}\b.*\n((?:  .*\n)*)", listing, re.MULTILINE)[0]
    arguments: list[bytes | None] = []
    buffers = {}
    for index, line in enumerate(described.splitlines()):
        value = case.inputs.get(index) or case.outputs[index]
        data = value.encode() if index in case.inputs else bytearray(len(value.encode()))
        if "local" in line or value.kind == "scalar":
            arguments.append(None if "local" in line else bytes(data))
            continue
        buffers[index] = address = device.upload(data)
        if value.image:
            columns, rows, *channels = value.image
            layout = (address, len(data) // rows, len(data), columns, rows, 1, *channels)
            address = device.upload(bytearray(struct.pack("3Q3i2I", *layout)))
        arguments.append(struct.pack("Q", address))
    device.launch(case, arguments)
    results = case.outputs.items()
    return all(v.matches(device.download(buffers[i], len(v.encode()))) for i, v in results)


def run_file(kind: type[Host | Cuda | OpenCl], source: Path) -> str:
    text = source.read_text()
    cases = piglit.cases(text)
    if kind is Cuda:
        # A CUDA launch has neither an offset nor a count of dimensions.
        cases = [case for case in cases if not any(case.offset) and "get_work_dim" not in text]
    if not cases or (kind is OpenCl and "image2d_t" in text):
        return NOT_RUN
    device, listing = (
        kind(source.with_suffix(kind.extension)),
        source.with_suffix(".txt").read_text(),
    )
    wrong = [case.name for case in cases if not run_case(device, case, listing)]
    if wrong:
        print(f"  {source.name}: {len(wrong)} of {len(cases)} wrong, first: {wrong[0]}", flush=True)
    return FAILED if wrong else PASSED


def run_apart(kind: type[Host | Cuda | OpenCl], source: Path) -> str:
    """In a process of its own, as a wrong kernel may crash or hang."""
    verdicts = [PASSED, FAILED, NOT_RUN]
    if (child := os.fork()) == 0:
        signal.alarm(120)
        try:
            os._exit(verdicts.index(run_file(kind, source)))
        except Exception as error:  # noqa: BLE001
            print(f"  {source.name}: {error!r}", flush=True)
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        print(f"  {source.name}: signal {-status}", flush=True)
    return verdicts[status] if status >= 0 else FAILED


def main() -> None:
    kinds: dict[str, type[Host | Cuda | OpenCl]] = {"host": Host, "cuda": Cuda, "opencl": OpenCl}
    kind, every = kinds[sys.argv[1]], int(sys.argv[3]) if len(sys.argv) > 3 else 1
    binaries = sorted(Path(sys.argv[2]).resolve().glob(f"*{kind.extension}"))[::every]
    verdicts = Counter(run_apart(kind, binary.with_suffix(".cl")) for binary in binaries)
    print(f"{sys.argv[1]}: " + ", ".join(f"{verdicts[v]} {v}" for v in (PASSED, FAILED, NOT_RUN)))


if __name__ == "__main__":
    main()
