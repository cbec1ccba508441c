"""The `xrt` command, run as a user runs it. XRT_BUILD names the folder that holds it."""

import io
import json
import os
import re
import resource
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
XRT = ROOT / os.environ.get("XRT_BUILD", "build") / "xrt"
CLASSIFIER = ROOT / "examples/classifier.mlir"

NUMPY_TYPES = {
    "i1": np.bool_,
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}
RAW_TYPES = {"bf16": ml_dtypes.bfloat16, "i4": ml_dtypes.int4, "ui4": ml_dtypes.uint4}

SUBTRACT = """\
func.func @main(%x: tensor<?x3xf32>, %y: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %0 = stablehlo.subtract %x, %y : tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def identity(*types):
    names = ", ".join(f"%x{i}" for i in range(len(types)))
    tensors = ", ".join(f"tensor<{t}>" for t in types)
    parameters = ", ".join(f"%x{i}: tensor<{t}>" for i, t in enumerate(types))
    return f"func.func @main({parameters}) -> ({tensors}) {{\n  return {names} : {tensors}\n}}\n"


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npy_with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def npy_with(descr="'<f4'", order="False", shape="(2, 3)", data=bytes(24)):
    header = f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}}}"
    return npy_with_header(header, data)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, contents):
    if isinstance(contents, np.ndarray):
        contents = npy(contents)
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def xrt(*words, **keywords):
    keywords.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([XRT, *words], stderr=subprocess.PIPE, text=True, timeout=120, **keywords)


def output(done):
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def failure(done):
    assert done.returncode == 1, done.stderr
    assert re.fullmatch(r"xrt: .+\n", done.stderr), done.stderr
    return done.stderr


def start(program, *inputs, options=(), folder="out", **keywords):
    files = [write(f"in{i}.npy", contents) for i, contents in enumerate(inputs)]
    return xrt("run", *options, write("p.mlir", program), *files, "-o", folder, **keywords)


def run(program, *inputs, options=(), folder="out"):
    assert output(start(program, *inputs, options=options, folder=folder)) == ""
    return [np.load(f"{folder}/{i}.npy") for i in range(len(os.listdir(folder)))]


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


# Usage


def test_a_serialised_export_is_known_by_its_content():
    shift = np.arange(4, dtype=np.float32)
    (y,) = run((ROOT / "test/fixtures/sums.jax").read_bytes(), X, shift)
    assert_same(y, X.cumsum(axis=0) + shift[1:])


def test_version_is_the_headers():
    (version,) = re.findall(r'XRT_VERSION "(.+)"', (ROOT / "include/xrt.h").read_text())
    assert output(xrt("--version")) == f"xrt {version}\n"


@pytest.mark.parametrize("words", ["--help", "-h", "run --help", "bench p.mlir -h"])
def test_help(words):
    assert "usage: xrt run" in output(xrt(*words.split()))


def test_every_option_is_documented():
    page = (ROOT / "docs/command.md").read_text()
    options = set(re.findall(r"--[a-z]+", output(xrt("--help"))))
    assert {option for option in options if option not in page} == set()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "expected a command"),
        ("walk p", "got 'walk'"),
        ("run", "needs a program"),
        ("run p", "-o DIR"),
        ("run p -o", "-o needs a value"),
        ("run p --output=", "--output needs a value"),
        ("run p -o d --fast", "unknown option '--fast'"),
        ("run p -o d --json", "belongs after 'xrt explain'"),
        ("run p -o d --threads 0", "got '0'"),
        ("run p -o d --threads=-1", "got '-1'"),
        ("run p -o d --threads 2x", "got '2x'"),
        ("run p -o d --threads 99999999999999999999", "--threads"),
        ("run p -o d --bind w.npy", "got 'w.npy'"),
        ("run p -o d --bind 0=", "got '0='"),
        ("run p -o d --bind 0=v --bind 0=w", "bound twice"),
        ("explain p x.npy", "no inputs"),
        ("explain p --json=yes", "takes no value"),
        ("bench p x.npy --size b=1", "not both"),
        ("bench p --size 7", "got '7'"),
        ("bench p --size b=-1", "got 'b=-1'"),
        ("bench p --size b=1,", "got 'b=1,'"),
        ("bench p --size b=99999999999999999999", "--size"),
        ("bench p --size b=1,b=2", "b is given twice"),
    ],
)
def test_wrong_usage(words, message):
    done = xrt(*words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_file_may_look_like_an_option():
    write("-p", identity("2x3xf32"))
    output(xrt("run", "--output=out", "--", "-p", write("--json", X)))
    assert_same(np.load("out/0.npy"), X)


# .npy files


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_npy_types_and_orders(order, byte_order):
    values = np.arange(24).reshape(2, 3, 4) * 37 % 101
    arrays = [values.astype(dtype) for dtype in NUMPY_TYPES.values()]
    stored = [a.astype(a.dtype.newbyteorder(byte_order), order=order) for a in arrays]
    results = run(identity(*(f"?x3x4x{name}" for name in NUMPY_TYPES)), *stored)
    for got, want in zip(results, arrays, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions(version):
    assert_same(run(identity("?x3xf32"), npy(X, version))[0], X)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (0, 3), (3, 0), (1,) * 8, (70001,)])
def test_npy_shapes(shape):
    array = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    assert_same(run(identity("?x" * len(shape) + "i32"), array)[0], array)
    assert (os.path.getsize("out/0.npy") - array.nbytes) % 64 == 0


@pytest.mark.parametrize("name", RAW_TYPES)
def test_npy_raw_items_take_the_signatures_type(name):
    array = np.array([0, 1, 7, 3]).astype(RAW_TYPES[name])
    raw = array.view(f"V{array.itemsize}")
    for got in run(identity(f"?x{name}", f"?x{name}"), array, raw):
        assert got.dtype == raw.dtype
        assert got.view(array.dtype).tolist() == [0, 1, 7, 3]


@pytest.mark.parametrize(("name", "size"), [("f16", 2), ("bf16", 4)])
def test_npy_raw_items_do_not_pass_for_another_type(name, size):
    message = failure(start(identity(f"?x{name}"), np.zeros(3, f"V{size}")))
    assert re.search(f"in0.npy: expected b?float16, got raw items of {size} bytes", message)


def test_npy_bools_are_any_byte_but_zero():
    (got,) = run(identity("?xi1"), np.array([0, 1, 2, 255], np.uint8).view(bool))
    assert got.tobytes() == bytes([0, 1, 1, 1])


def test_npy_header_of_another_writer():
    header = '{"shape":(2L,3L,),"fortran_order":False,"descr":"=f4"}'
    assert_same(run(identity("?x3xf32"), npy_with_header(header, X.tobytes()))[0], X)


BAD_FILES = {
    "not a .npy file": b"1,2,3\n",
    "zip archive": b"PK\x03\x04",
    "got 4.0": b"\x93NUMPY\x04\x00" + npy(X)[8:],
    "truncated in its header": npy(X)[:40],
    "truncated: expected 24 bytes of data, got 23": npy(X)[:-1],
    "too long: expected 24 bytes of data, got 25": npy(X) + b"\0",
    "expected '{'": npy_with_header(""),
    "expected the keys": npy_with_header("{'descr': '<f4'}"),
    "no keys but": npy_with_header("{'size': 1}"),
    "one type": npy(np.zeros(2, [("a", "f4")])),
    "type '|O'": npy(np.array([None])),
    "type '<U2'": npy(np.array(["ab"])),
    "type '<f3'": npy_with(descr="'<f3'"),
    "type '|V0'": npy_with(descr="'|V0'"),
    "True or False": npy_with(order="1"),
    "tuple of": npy_with(shape="(-2, 3)"),
    "at most 64": npy_with(shape=(1,) * 65),
    "'shape' to be": npy_with(shape=(2**64, 3)),
    "too large": npy_with(shape=(2**62, 4), data=b""),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_npy_faults_are_named(message):
    got = failure(start(identity("?x3xf32"), BAD_FILES[message]))
    assert got.startswith("xrt: in0.npy: ")
    assert message in got
    assert not Path("out").exists()


def test_npy_cut_anywhere_is_refused():
    whole = npy(X, (2, 0))
    for length in [*range(16), len(whole) - X.nbytes - 1, len(whole) - X.nbytes]:
        assert "in0.npy" in failure(start(identity("?x3xf32"), whole[:length]))


# Files and folders


def test_files_missing_or_unreadable():
    program = write("p.mlir", identity("f32"))
    assert "none.mlir: No such file" in failure(xrt("explain", "none.mlir"))
    assert "Is a directory" in failure(xrt("explain", "."))
    assert "none.npy: No such file" in failure(xrt("run", program, "none.npy", "-o", "out"))


def test_files_folder_is_made_with_its_parents():
    assert_same(run(identity("?x3xf32"), X, folder=f"{Path.cwd()}/a//b/c/")[0], X)


def test_files_folder_is_a_file():
    write("out", "")
    assert "out: Not a directory" in failure(start(identity("?x3xf32"), X))


def test_files_keep_their_contents_when_a_write_fails():
    program = identity("?x3xf32", "?x3xf32")
    run(program, X, X)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    done = start(program, -X, np.ones((1000, 3), np.float32), preexec_fn=limit_file_size)
    assert "cannot write out/1.npy" in failure(done)
    assert sorted(os.listdir("out")) == ["0.npy", "1.npy"]
    assert_same(np.load("out/0.npy"), X)


def test_files_that_are_links_or_pipes_are_not_replaced():
    os.mkdir("out")
    os.symlink("../elsewhere.npy", "out/0.npy")
    write("elsewhere.npy", "old")
    run(identity("?x3xf32"), X)
    assert_same(np.load("elsewhere.npy"), X)
    os.mkfifo("out/1.npy")
    assert "not a regular file" in failure(start(identity("?x3xf32", "?x3xf32"), -X, X))
    assert "not a regular file" in failure(
        xrt("bench", CLASSIFIER, "--size=b=1", "--trace=out/1.npy")
    )
    assert_same(np.load("elsewhere.npy"), X)
    assert Path("out/0.npy").is_symlink() and Path("out/1.npy").is_fifo()
    assert not list(Path().rglob("*.part"))


def test_files_from_standard_input():
    output(xrt("run", "-", write("x.npy", X), "-o", "out", input=identity("?x3xf32")))
    assert_same(np.load("out/0.npy"), X)


def test_files_standard_output_is_full():
    with open("/dev/full", "w") as full:
        assert "standard output" in failure(xrt("--help", stdout=full))


# run


@pytest.mark.parametrize("options", ["", "--device reference", "--threads 1", "--threads 3"])
@pytest.mark.parametrize("rows", [0, 1, 7, 100_000])
def test_run_at_any_size(options, rows):
    x, y = np.random.default_rng(rows).normal(size=(2, rows, 3)).astype(np.float32)
    assert_same(run(SUBTRACT, x, y, options=options.split())[0], x - y)


@pytest.mark.parametrize("prefix", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_run_with_crlf_and_a_byte_order_mark(prefix, newline):
    program = prefix + ("// A comment.\n" + SUBTRACT).replace("\n", newline)
    assert_same(run(program, 3 * X, X)[0], 2 * X)


@pytest.mark.parametrize(("position", "sign"), [(0, 1), (1, -1)])
def test_run_with_a_bound_argument(position, sign):
    options = ["--bind", f"{position}={write('w.npy', 3 * X)}"]
    np.testing.assert_array_equal(run(SUBTRACT, X, options=options)[0], sign * 2 * X)


def test_run_with_bound_raw_items():
    w = np.array([1.5, -2], ml_dtypes.bfloat16)
    options = ["--bind", f"1={write('w.npy', w)}"]
    x, got = run(identity("?x3xf32", "2xbf16"), X, options=options)
    assert_same(x, X)
    assert got.view(w.dtype).tolist() == [1.5, -2]


def test_run_dumps_each_pass():
    run(SUBTRACT, X, X, options=["--dump", "dumps/here"])
    assert "subtract" in Path("dumps/here/01-import.ir").read_text()


@pytest.mark.parametrize("batch", [1, 7, 100])
def test_run_the_demos_model(batch):
    rng = np.random.default_rng(0)
    shapes = [(batch, 784), (784, 256), (256,), (256, 10), (10,)]
    arguments = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]
    x, w1, b1, w2, b2 = (a.astype(np.float64) for a in arguments)
    h = x @ w1 + b1
    h *= (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))) / 2
    h = (h - h.mean(1, keepdims=True)) / np.sqrt(h.var(1, keepdims=True) + 1e-5)
    e = np.exp(h @ w2 + b2)
    (got,) = run(CLASSIFIER.read_text(), *arguments)
    np.testing.assert_allclose(got, e / e.sum(1, keepdims=True), rtol=1e-4)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([X], ["expected 2 inputs, got 1"]),
        ([X, X, X], ["expected 2 inputs, got 3"]),
        ([X, X.astype(np.float64)], ["argument 1", "32", "64"]),
        ([X, X[0]], ["argument 1", "2", "1"]),
        ([X, np.zeros((2, 5), np.float32)], ["argument 1", "3", "5"]),
        ([X, np.zeros((9, 3), np.float32)], ["2", "9"]),
    ],
)
def test_run_refuses_wrong_inputs(inputs, words):
    message = failure(start(SUBTRACT, *inputs))
    assert [word for word in words if word not in message] == [], message
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("program", "pattern"),
    [
        ("", r"p\.mlir"),
        (npy(X), r"p\.mlir"),
        (SUBTRACT[:100], r"p\.mlir:2:\d+"),
        (SUBTRACT.replace("subtract", "juggle"), r"p\.mlir:2:\d+.*juggle"),
        (SUBTRACT.replace("%x, %y :", "%x, %z :"), r"p\.mlir:2:\d+.*%z"),
    ],
    ids=["empty", "binary", "cut", "unknown op", "unknown value"],
)
def test_run_refuses_a_bad_program(program, pattern):
    message = failure(start(program, X, X))
    assert re.search(pattern, message), message


@pytest.mark.parametrize("option", ["--device", "--target", "--batch"])
def test_run_refuses_an_unknown_name(option):
    assert "abacus" in failure(start(SUBTRACT, X, X, options=[option, "abacus"]))


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_run_refuses_to_bind_an_argument_that_is_not_there(dtype):
    options = ["--bind", f"5={write('w.npy', X.astype(dtype))}"]
    assert "argument" in failure(start(SUBTRACT, X, X, options=options))


# explain


def kernel_count(program):
    return len(json.loads(output(xrt("explain", "--json", write("p.mlir", program))))["kernels"])


def slices_program(slices):
    """Each of `slices` is a producer (%sum or %product) and a range of its columns."""
    types = [f"tensor<5x{stop - start}xf32>" for _, start, stop in slices]
    lines = [
        f"func.func @main(%x: tensor<5x40xf32>, %y: tensor<5x40xf32>) -> ({', '.join(types)}) {{",
        "%sum = stablehlo.add %x, %y : tensor<5x40xf32>",
        "%product = stablehlo.multiply %x, %y : tensor<5x40xf32>",
    ]
    for i, (producer, start, stop) in enumerate(slices):
        op = f"stablehlo.slice %{producer} [0:5, {start}:{stop}]"
        lines.append(f"%{i} = {op} : (tensor<5x40xf32>) -> {types[i]}")
    names = ", ".join(f"%{i}" for i in range(len(slices)))
    return "\n".join([*lines, f"return {names} : {', '.join(types)}", "}"])


@pytest.mark.parametrize(
    "slices",
    [
        [("sum", 0, 17), ("sum", 17, 40)],
        [("sum", 0, 25), ("sum", 10, 40), ("sum", 24, 25)],
        [("sum", 0, 19), ("sum", 7, 7), ("sum", 19, 40)],
        [("sum", 0, 25), ("product", 11, 40)],
    ],
    ids=["adjacent", "overlapping", "empty", "two producers"],
)
def test_explain_slices_share_one_kernel(slices):
    program = slices_program(slices)
    assert kernel_count(program) == 1
    x, y = np.random.default_rng(0).normal(size=(2, 5, 40)).astype(np.float32)
    producers = {"sum": x + y, "product": x * y}
    for got, (producer, start, stop) in zip(run(program, x, y), slices, strict=True):
        assert_same(got, producers[producer][:, start:stop])


@pytest.mark.parametrize(
    ("source", "literal", "target", "value"),
    [
        ("f32", "-2.75", "i32", -2),
        ("f32", "0x7FC00000", "i1", True),
        ("f32", "-0.0", "i1", False),
        ("f32", "1.0e+10", "f16", np.inf),
        ("i8", "-1", "ui32", 2**32 - 1),
        ("ui8", "255", "f32", 255),
        ("i32", "16777217", "f32", 16777216),
    ],
)
def test_explain_a_converted_splat_is_no_kernel(source, literal, target, value):
    before, after = f"tensor<300x500x{source}>", f"tensor<300x500x{target}>"
    program = f"""func.func @main() -> {after} {{
      %0 = stablehlo.constant dense<{literal}> : {before}
      %1 = stablehlo.convert %0 : ({before}) -> {after}
      return %1 : {after}
    }}"""
    assert kernel_count(program) == 0
    assert_same(run(program)[0], np.full((300, 500), value, NUMPY_TYPES[target]))


def test_explain_adds_detail_on_request():
    program = write("p.mlir", SUBTRACT)
    plain = output(xrt("explain", program))
    assert "subtract" in plain
    assert "fsub" not in plain
    assert "fsub" in output(xrt("explain", "--ir", program))


@pytest.mark.parametrize(("target", "word"), [("avx512", "zmm"), ("avx2", "ymm"), ("neon", ".4s")])
def test_explain_for_any_target(target, word):
    program = write("p.mlir", SUBTRACT)
    assert word in output(xrt("explain", "--assembly", "--target", target, program))


# bench


def bench_rows(*words):
    first, *calls = output(xrt("bench", *words)).splitlines()
    assert re.fullmatch(r"compile +[\d.]+ ms", first)
    return [re.fullmatch(r"call (\S*) +[\d.]+ us", line)[1] for line in calls]


def test_bench_at_several_sizes():
    assert bench_rows(CLASSIFIER, "--size", "b=1", "--size=b=7") == ["b=1", "b=7"]


def test_bench_profiles_each_kernel():
    report = output(xrt("bench", CLASSIFIER, "--size", "b=50", "--profile"))
    kernels = json.loads(output(xrt("explain", "--json", CLASSIFIER)))["kernels"]
    assert re.findall(r"kernel (\d+)", report) == [str(i) for i in range(len(kernels))]
    stages = [stage for kernel in kernels for stage in kernel["stages"]]
    assert re.findall(r"\[(.*)\]", report) == [stage["loops"] for stage in stages]
    assert re.search(r"100.0% .* the call\n$", report)


def test_bench_traces_the_work_of_one_call():
    program = write(
        "p.mlir",
        """func.func @main(%x: tensor<?x64xf32>, %w: tensor<64x32xf32>) -> tensor<?x32xf32> {
          %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
            : (tensor<?x64xf32>, tensor<64x32xf32>) -> tensor<?x32xf32>
          return %0 : tensor<?x32xf32>
        }""",
    )
    inputs = write("x.npy", np.ones((600, 64), "f4")), write("w.npy", np.ones((64, 32), "f4"))
    output(xrt("bench", program, *inputs, "--threads", "3", "--trace", "trace.json"))
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    products = [event["args"] for event in events if event["name"].startswith("product")]
    assert sum(p["flops"] for p in products) == pytest.approx(2 * 600 * 64 * 32, abs=len(events))
    assert sum(p["bytes"] for p in products) == pytest.approx(
        4 * (600 * 96 + 2048), abs=len(events)
    )
    assert all(event["tid"] < 3 and event["ts"] >= 0 and event["dur"] >= 0 for event in events)


@pytest.mark.parametrize(
    ("options", "message"),
    [("--trace no/such/folder", "cannot write"), ("--profile --device reference", "on the CPU")],
)
def test_bench_says_why_it_cannot_profile(options, message):
    assert message in failure(xrt("bench", CLASSIFIER, "--size", "b=1", *options.split()))


def test_bench_with_files():
    assert bench_rows(write("p.mlir", SUBTRACT), write("x.npy", X), "x.npy") == [""]


def test_bench_generates_every_type():
    program = identity(*(f"3x5x{name}" for name in NUMPY_TYPES | RAW_TYPES))
    assert bench_rows(write("p.mlir", program)) == [""]


@pytest.mark.parametrize(
    ("options", "message"),
    [("", "the size b needs a value"), ("--size b=1,n=2", "no argument has a size called n")],
)
def test_bench_names_a_wrong_symbol(options, message):
    assert message in failure(xrt("bench", CLASSIFIER, *options.split()))
