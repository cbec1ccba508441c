"""Writes a folder of first inputs, and a dictionary, for each fuzz target.

Usage: seeds.py XRT FOLDER [CONFORMANCE]

The programs are the fixtures, the examples and the conformance cases, if those are there. With JAX
installed, they become bytecode too. A dictionary is the string literals of the parser's source.
"""

import io
import json
import re
import struct
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
LARGEST = 8192  # bytes; the fuzzer cuts off a longer input

SIZES = [
    "n, 0\nn*n\nmod(n, 5) + 1\nfloordiv(n*n*n, n + 1)",
    "b, 2*n + 1\nb*n - 1\nfloordiv(b + n, 2)",
    "n, n, 3\nmod(n*n, 7)\nceildiv(n, 3)\nmin(n, 8)\nmax(-n, 1)",
    "4*a - 2, c\nselect(a - c, a, -(c + 1))\n(a + c)*(a + 1)\n-9223372036854775808",
]
SHARDINGS = [
    "{replicated}",
    "{manual}",
    "{unknown}",
    "{maximal device=1}",
    "{devices=[2,2]0,2,1,3}",
    "{devices=[2,4]<=[4,2]T(1,0) last_tile_dim_replicate}",
    "{{devices=[2,2]<=[4] last_tile_dims={manual}}, {replicated}}",
    '<mesh<["x"=2, "y"=4], device_ids=[7,6,5,4,3,2,1,0]>, [{"x", ?}p1, {}], replicated={"y"}>',
    '<[<mesh<["x"=8]>, [{"x":(1)2}, {"x":(2)2}], unreduced={"x":(4)2}>]>',
]
LEAVES = {
    "cube": ("float32", [2, "n", 4]),
    "image": ("float32", [3, 3, 5, 5]),
    "square": ("float32", [4, 4]),
    "pair": ("complex64", [4, 4]),
    "row": ("float32", [4]),
    "one": ("float32", []),
    "mask": ("bool", [4]),
    "index": ("int32", [3]),
    "count": ("int32", []),
    "key": ("uint64", [2]),
}
PARSERS = {
    "text": "import/text_*.c import/translate*.c ir/ops.def",
    "bytecode": "import/bytecode_vhlo.c import/translate*.c",
    "export": "import/export*.c",
    "json": "graph/*.c ir/ops.def base/dtype.c",
    "sizes": "graph/names.c",
    "sharding": "ir/sharding_parse.c",
    "npy": "weights/npy.c",
    "npz": "weights/npy.c weights/match.c",
    "safetensors": "weights/safetensors.c weights/match.c",
    "saved": "../runtime/saved/targets.c",
}
EDGES = [
    "-1",
    "0",
    "65536",
    "2147483647",
    "4294967296",
    "1099511627776",
    str(2**62),
    str(2**63 - 1),
]


def files(pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(ROOT.glob(pattern))]


def texts(conformance: Path) -> list[bytes]:
    """Of the programs that use the same ops, the shortest."""
    cases = [path.read_bytes() for path in conformance.glob("cases/*/*.mlir")]
    programs = files("test/fixtures/**/*.mlir") + files("examples/*.mlir") + cases
    by_ops = {
        frozenset(re.findall(rb"\w+hlo\.\w+|@\w+\.[\w.]+|complex|\?", program)): program
        for program in sorted(programs, key=lambda program: (-len(program), program))
    }
    return [program for program in by_ops.values() if len(program) <= LARGEST]


def loosened(programs: list[bytes]) -> list[bytes]:
    """Those with windows, made to declare no result's size, so that their attributes can vary."""

    def loosen(match: re.Match[bytes]) -> bytes:
        return re.sub(rb"(?<=[<x])\d+(?=x)", b"?", match[0])

    windowed = re.compile(rb"hlo\.(pad|slice|convolution|reduce_window|gather|dynamic_slice)\b")
    return [re.sub(rb"-> \(?tensor<[^>]*", loosen, p) for p in programs if windowed.search(p)]


def as_bytecode(programs: list[bytes]) -> Iterator[bytes]:
    try:
        from jax.extend.mlir import serialize_portable_artifact
        from jax.interpreters.mlir import make_ir_context
        from jaxlib.mlir import ir
    except ImportError:
        return
    with make_ir_context():
        for program in programs:
            try:
                yield serialize_portable_artifact(ir.Module.parse(program.decode()), "1.15.0")
            except (ir.MLIRError, ValueError):
                continue


def made_by(command: list[str], programs: list[bytes], result: Path) -> Iterator[bytes]:
    """What `xrt` writes for each program that it accepts."""
    source = result.with_name("source")
    for program in programs:
        source.write_bytes(program)
        done = subprocess.run([*command, source, "-o", result], capture_output=True, check=False)
        if done.returncode == 0:
            yield result.read_bytes()


def builder_graph(call: str) -> bytes:
    op, names, attributes = f"{call} ".split(" ", 2)
    operands = names.split(",")
    nodes: list[dict[str, object]] = [
        {"id": name, "op": "parameter", "dtype": dtype, "shape": shape}
        for name, (dtype, shape) in LEAVES.items()
        if name in operands or ("n" in shape and '"n"' in attributes)
    ]
    nodes.append({"id": "y", "op": op, "in": operands, **json.loads(f"{{{attributes}}}")})
    nodes.append({"id": "first", "op": "result", "in": ["y"], "index": 0})
    has_result = op not in ("assert", "data_size", "symbol")
    graph = {"format": "xrt-graph", "version": 1, "nodes": nodes, "results": ["first"]}
    if not has_result:
        graph |= {"nodes": nodes[:-1], "results": operands}
    return json.dumps(graph, separators=(",", ":")).encode()


def builder_graphs() -> list[bytes]:
    lines = Path(__file__).with_name("builder_calls.txt").read_text().splitlines()
    return [builder_graph(line) for line in lines if not line.startswith("#")]


def npy(descr: str, shape: tuple[int, ...], size: int, fortran: bool = False) -> bytes:
    header = str({"descr": descr, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(range(size))


def npz(members: dict[str, bytes], method: int, wide: bool) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", method) as z:
        for name, array in members.items():
            with z.open(f"{name}.npy", "w", force_zip64=wide) as member:
                member.write(array)
    return archive.getvalue()


def safetensors(names: list[str]) -> bytes:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    for i, (name, dtype, size) in enumerate(zip(names, ["F32", "BF16"], [4, 2], strict=True)):
        header[name] = {
            "dtype": dtype,
            "shape": [2, 2],
            "data_offsets": [16 * i, 16 * i + 4 * size],
        }
    encoded = json.dumps(header).encode()
    return struct.pack("<Q", len(encoded)) + encoded + bytes(range(24))


def dictionary(patterns: str) -> str:
    source = b"".join(b"".join(files(f"lib/{pattern}")) for pattern in patterns.split())
    words = {word.decode() for word in re.findall(rb'"([\w.<>=@#:!-]{2,40})"', source)}
    return "".join(f'"{word}"\n' for word in [*sorted(words), *EDGES])


def seeds(xrt: str, folder: Path, conformance: Path) -> dict[str, list[bytes]]:
    programs = texts(conformance)
    arrays = [npy("<f4", (2, 3), 24), npy("|V2", (3,), 6), npy(">c8", (2, 1, 2), 32, fortran=True)]
    arrays += [npy("|b1", (), 1), npy("<i8", (0, 5), 0)]
    names = [["dense.0.w", "dense/0/b"], ["arr_0", "1"]]
    few = files("test/fixtures/saved/*.mlir") + sorted(programs, key=len)[:200:25]
    return {
        "text": programs + loosened(programs),
        "bytecode": files("test/fixtures/*.mlirbc") + list(as_bytecode(programs)),
        "export": files("test/fixtures/**/*.jax"),
        "json": files("test/fixtures/*.json")
        + builder_graphs()
        + list(made_by([xrt, "convert"], programs, folder / "made.json")),
        "sizes": [size.encode() for size in SIZES],
        "sharding": [sharding.encode() for sharding in SHARDINGS],
        "npy": arrays,
        "npz": [
            npz(dict(zip(pair, arrays, strict=False)), method, wide)
            for pair in names
            for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            for wide in (False, True)
        ],
        "safetensors": [safetensors(pair) for pair in names],
        "saved": list(made_by([xrt, "compile"], few, folder / "made.xrt")),
    }


def main(xrt: str, into: str, conformance: str = "") -> None:
    folder = Path(into)
    folder.mkdir(parents=True, exist_ok=True)
    for target, inputs in seeds(xrt, folder, Path(conformance)).items():
        (folder / target).mkdir(exist_ok=True)
        for i, seed in enumerate(inputs + files(f"test/fuzz/found/{target}/*")):
            if len(seed) <= LARGEST:
                (folder / target / str(i)).write_bytes(seed)
        (folder / f"{target}.dict").write_text(dictionary(PARSERS[target]))


if __name__ == "__main__":
    main(*sys.argv[1:])
