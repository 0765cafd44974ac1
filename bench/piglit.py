"""Reads the inputs and expected results in the header comments of piglit's OpenCL tests."""

import math
import re
import struct
from dataclasses import dataclass, field

CODES = dict(
    zip(
        [
            "char",
            "uchar",
            "short",
            "ushort",
            "int",
            "uint",
            "long",
            "ulong",
            "half",
            "float",
            "double",
        ],
        "bBhHiIqQefd",
        strict=True,
    )
)
CHANNEL_ORDERS = {"R": 0x10B0, "RGBA": 0x10B5}
CHANNEL_TYPES = {"SIGNED_INT8": 0x10D7, "UNSIGNED_INT8": 0x10DA, "FLOAT": 0x10DE}
ADDRESSING = {"NONE": 0, "CLAMP_TO_EDGE": 2, "CLAMP": 4, "REPEAT": 6, "MIRRORED_REPEAT": 8}


@dataclass
class Value:
    """One `arg_in` or `arg_out` line."""

    kind: str  # scalar, buffer or image
    code: str
    width: int
    count: int
    # Empty if the content is not given.
    numbers: list[float]
    tolerance: float = 0
    in_ulps: bool = False
    # Width, height, channel order and channel type.
    image: tuple[int, ...] = ()

    @property
    def stride(self) -> int:
        return 4 if self.width == 3 else self.width

    def places(self) -> list[int]:
        return [i * self.stride + lane for i in range(self.count) for lane in range(self.width)]

    def encode(self) -> bytearray:
        size = struct.calcsize(self.code)
        data = bytearray(self.count * self.stride * size)
        for place, number in zip(self.places(), self.numbers, strict=False):
            data[place * size : (place + 1) * size] = encode(self.code, number)
        return data

    def matches(self, data: bytes | bytearray) -> bool:
        layout = f"{self.count * self.stride}{self.code}"
        wanted, got = struct.unpack(layout, self.encode()), struct.unpack_from(layout, data)
        return all(self.is_close(wanted[at], got[at]) for at in self.places()[: len(self.numbers)])

    def is_close(self, wanted: float, got: float) -> bool:
        # Several tests expect NaN where IEEE 754 gives a number, as for fmod(3, inf) and 4 / 0.
        if math.isnan(wanted) or not (math.isfinite(wanted) and math.isfinite(got)):
            return wanted == got or math.isnan(wanted)
        if not self.in_ulps:
            return abs(wanted - got) <= self.tolerance
        bits = [int.from_bytes(encode(self.code, abs(x)), "little") for x in (wanted, got)]
        return (abs(bits[0] - bits[1]) if wanted * got >= 0 else sum(bits)) <= self.tolerance


@dataclass
class Case:
    name: str
    kernel: str
    dimensions: int
    global_size: list[int]
    local_size: list[int]
    offset: list[int]
    inputs: dict[int, Value] = field(default_factory=dict)
    outputs: dict[int, Value] = field(default_factory=dict)


def encode(code: str, number: float) -> bytes:
    if code not in "efd":
        size = struct.calcsize(code)
        return (int(number) % (1 << 8 * size)).to_bytes(size, "little")
    try:
        return struct.pack(code, number)
    except OverflowError:
        return struct.pack(code, math.copysign(math.inf, number))


def parse_number(word: str, code: str) -> float:
    is_hex = "x" in word.lower()
    if code in "efd":
        return float.fromhex(word) if is_hex else float(word)
    return int(word, 16 if is_hex else 10)


def parse_value(words: list[str]) -> Value:
    def after(key: str) -> str:
        return words[words.index(key) + 1]

    if words[0] == "sampler":
        bits = int(after("normalized_coords")) | ADDRESSING[after("addressing_mode")]
        return Value("scalar", "Q", 1, 1, [bits | (32 if after("filter_mode") == "LINEAR" else 16)])
    kind = words.pop(0) if words[0] in ("buffer", "image") else "scalar"
    ((name, width, count),) = re.findall(r"([a-z]+)(\d*)(?:\[(\d+)\])?", words.pop(0))
    value = Value(kind, CODES[name], int(width or 1), int(count or 1), [])
    if kind == "image":
        columns, rows = int(after("image_width")), int(after("image_height"))
        order, channel = after("image_channel_order"), after("image_channel_data_type")
        value.image = (columns, rows, CHANNEL_ORDERS[order], CHANNEL_TYPES[channel])
        value.count = columns * rows
    if "tolerance" in words:
        value.tolerance, value.in_ulps = float(after("tolerance")), "ulp" in words
    end = next((i for i, word in enumerate(words) if word in ("tolerance", "image_type")), None)
    if words[0] not in ("NULL", "random"):
        numbers = [parse_number(word, value.code) for word in words[:end] if word != "repeat"]
        total = value.count * value.width
        value.numbers = (numbers * -(-total // len(numbers)))[:total]
    return value


def sections(source: str) -> list[list[tuple[str, str]]]:
    """The keys and values of the configuration, and then of each test."""
    header = "".join(re.findall(r"/\*!(.*?)!\*/", source, re.DOTALL)[:1])
    header = re.sub(r"\\[ \t]*\n", " ", re.sub(r"#.*", "", header))
    return [re.findall(r"^\s*(\w+):(.*)", part, re.MULTILINE) for part in header.split("[test]")]


def build_options(source: str) -> list[str]:
    config = dict(sections(source)[0])
    standard = ["-cl-std=CL2.0"] if config.get("clc_version_min", "").strip() == "20" else []
    return standard + config.get("build_options", "").split()


def cases(source: str) -> list[Case]:
    """Without those that are meant to fail, or meant for one make of device."""
    config, *tests = sections(source)
    found = []
    for test in tests:
        keys = {key: text.strip() for key, text in config + test}
        if "device_regex" in keys or keys.get("expect_test_fail") == "true":
            continue
        dimensions = int(keys.get("dimensions", 1))
        sizes = [
            ([int(n) for n in keys.get(key, "").split()[:dimensions]] + [default] * 3)[:3]
            for key, default in (("global_size", 1), ("local_size", 1), ("global_offset", 0))
        ]
        case = Case(
            keys.get("name", ""), keys["kernel_name"], dimensions, sizes[0], sizes[1], sizes[2]
        )
        for key, text in test:
            if key in ("arg_in", "arg_out"):
                index, *words = text.split()
                (case.inputs if key == "arg_in" else case.outputs)[int(index)] = parse_value(words)
        # piglit checks with this one that its own runner skips what cannot be launched.
        if math.prod(case.local_size) <= 1024:
            found.append(case)
    return found
