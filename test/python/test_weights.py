"""Weights from .safetensors and .npz files, in Python and through the command."""

import io
import json
import os
import struct
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import xrt

ROOT = Path(__file__).resolve().parents[2]
XRT = ROOT / os.environ.get("XRT_BUILD", "build") / "xrt"

W = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.float32([10, 20, 30])
X = np.float32([[1, 2]])
Y = X @ W + B


def layer(w="params['dense'][0]['w']", b="params['dense'][0].b"):
    return f"""
func.func @main(%b: tensor<3xf32> loc("{b}"), %w: tensor<2x3xf32> loc("{w}"),
                %x: tensor<1x2xf32> loc("x")) -> tensor<1x3xf32> {{
  %p = stablehlo.dot %x, %w : (tensor<1x2xf32>, tensor<2x3xf32>) -> tensor<1x3xf32>
  %r = stablehlo.reshape %b : (tensor<3xf32>) -> tensor<1x3xf32>
  %y = stablehlo.add %p, %r : tensor<1x3xf32>
  return %y : tensor<1x3xf32>
}}"""


def identity(element):
    tensor = f"tensor<?x{element}>"
    return f'func.func @main(%x: {tensor} loc("x")) -> {tensor} {{\n return %x : {tensor} }}'


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def safetensors(tensors, path="w.safetensors", padding=0):
    names = {"float32": "F32", "bfloat16": "BF16", "bool": "BOOL", "int64": "I64"}
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in tensors.items():
        ends = [len(data), len(data) + array.nbytes]
        header[name] = {
            "dtype": names[array.dtype.name],
            "shape": array.shape,
            "data_offsets": ends,
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + padding)
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def npz(tensors, save=np.savez):
    save("w.npz", **tensors)
    return "w.npz"


def zip64(tensors):
    """Every number is in its wide form, as those of an archive over 4 GiB are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        return npz(tensors, np.savez_compressed)


def zipped_by_hand(tensors):
    with zipfile.ZipFile("w.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = b"weights"
        archive.writestr("README.txt", "no array")
        for name, array in tensors.items():
            stream = io.BytesIO()
            np.save(stream, array)
            archive.writestr(f"{name}.npy", stream.getvalue())
            archive.writestr(f"__MACOSX/._{name}.npy", "no array")
    return "w.npz"


def result(bind, program=None, *arguments):
    exe = xrt.compile(program or layer(), "reference", bind)
    return np.asarray(exe(*(arguments if program else [X]))[0])


WRITERS = {
    "safetensors": safetensors,
    "misaligned": lambda tensors: safetensors(tensors, padding=1),
    "stored": npz,
    "deflated": lambda tensors: npz(tensors, np.savez_compressed),
    "zip64": zip64,
    "by hand": zipped_by_hand,
    "fortran": lambda tensors: npz({k: np.asfortranarray(v) for k, v in tensors.items()}),
    "big-endian": lambda tensors: npz({k: v.astype(">f4") for k, v in tensors.items()}),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_every_form_of_a_file_gives_the_same(write):
    np.testing.assert_array_equal(result(write({"dense.0.w": W, "dense.0.b": B})), Y)


@pytest.mark.parametrize(
    "names",
    [
        ("params/dense/0/b", "params/dense/0/w"),
        ("['dense'][0].b", "['dense'][0]['w']"),
        ("b", "w"),
        ("0", "1"),
        ("arr_0", "arr_1"),
    ],
)
def test_a_tensor_is_found_by_its_path_or_position(names):
    np.testing.assert_array_equal(result(safetensors({names[1]: W, names[0]: B})), Y)


def test_the_nearest_argument_takes_a_tensor():
    path = safetensors({"head.k": W, "k": B, "step": np.int64([3])})
    nested = layer(w="p['head']['k'].value", b="p['k'].value")
    np.testing.assert_array_equal(result(path, nested, X), Y)


def test_files_and_arrays_go_together():
    first, second = safetensors({"w": W}, "1.safetensors"), npz({"b": B})
    np.testing.assert_array_equal(result([first, Path(second)]), Y)
    np.testing.assert_array_equal(result([first, second, {0: 2 * B}]), Y + B)
    exe = xrt.compile(layer(), bind=[first, {0: B}])
    Path(first).write_bytes(b"")
    np.testing.assert_array_equal(exe(X)[0], Y)


@pytest.mark.parametrize("write", [safetensors, npz])
def test_types_that_need_care(write):
    x = np.array([1.5, -2], ml_dtypes.bfloat16)
    assert result(write({"x": x}), identity("bf16")).tolist() == [1.5, -2]
    truths = np.uint8([0, 1, 7]).view(bool)
    assert result(write({"x": truths}), identity("i1")).view(np.uint8).tolist() == [0, 1, 1]
    assert result(write({"x": B[:0]}), identity("f32")).shape == (0,)
    with pytest.raises(xrt.ArgumentError, match="float16"):
        result(write({"x": x}), identity("f16"))


def test_an_argument_that_jax_dropped_goes_with_its_tree():
    path = npz({"scale": np.float32([2, 3])})
    y = result(path, ROOT / "test/fixtures/tree.jax", np.float32([1, 10]))
    assert y.tolist() == [2, 30]


def test_an_export_with_symbolic_sizes_has_its_names_further_in():
    path = npz({"scale": np.float32([2, 3])})
    y = result(path, ROOT / "test/fixtures/symbolic-tree.jax", np.float32([[1, 10]]))
    assert y.tolist() == [[2, 30]]


@pytest.mark.parametrize(
    ("tensors", "program", "words"),
    [
        ({"w": W}, layer(), r"'w' for the argument .*, but nothing for params\['dense'\]\[0\].b"),
        (
            {"w": W.T, "b": B},
            layer(),
            r"'w', for argument 1, to be float32\[2, 3\], got .*\[3, 2\]",
        ),
        ({"kernel": W}, layer(), "no tensor, such as 'kernel', is named for an argument"),
        ({"k": W}, layer("p['k']", "q['k']"), r"could be for the argument q\['k'\] or for p"),
        ({"a.b": B, "a/b": B}, layer(), "'a/b' has the same name as 'a.b'"),
        ({"3": W}, layer(), "argument 3, but the program takes 3"),
        ({"x": B}, identity("f32").replace('loc("x")', ""), "does not name its arguments"),
        ({}, layer(), "holds no tensor"),
    ],
)
def test_a_mismatch_is_explained(tensors, program, words):
    with pytest.raises(xrt.ArgumentError, match=f"w.safetensors: .*{words}"):
        xrt.compile(program, "reference", safetensors(tensors))


def test_a_tensor_of_another_type_is_not_inflated():
    path = Path(npz({"w": np.zeros(1 << 22, np.float32), "b": B}, np.savez_compressed))
    whole = bytearray(path.read_bytes())
    whole[8000:8100] = bytes(range(100))  # far into its data, where inflating would fail
    path.write_bytes(whole)
    with pytest.raises(xrt.ArgumentError, match=r"float32\[2, 3\], got float32\[4194304\]"):
        result(path)
    with pytest.raises(xrt.ArgumentError, match="inflates to its stated size"):
        xrt.compile(identity("f32").replace('"x"', '"w"'), "reference", path)


def test_a_header_has_a_largest_size():
    with zipfile.ZipFile("w.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("0.npy", b"\x93NUMPY\2\0" + struct.pack("<I", 70000) + b" " * 70000)
    with pytest.raises(xrt.ArgumentError, match="a header of at most 65536 bytes"):
        result("w.npz")
    size = (100 << 20) + 1
    with Path("w.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", size) + b"{")
        file.truncate(8 + size)
    with pytest.raises(xrt.ArgumentError, match="a header of at most 100 MiB"):
        result("w.safetensors")


@pytest.mark.parametrize("write", [safetensors, npz, zip64])
def test_damage_is_an_error(write):
    path = Path(write({"w": W, "b": B}))
    whole = path.read_bytes()
    for n in range(len(whole)):
        path.unlink()  # some file systems flush a file that is overwritten
        path.write_bytes(whole[:n])
        with pytest.raises(xrt.ArgumentError, match=path.name):
            result(path)
    # An archive has checksums, so a changed byte is either of no account or found.
    for n in range(len(whole) if path.suffix == ".npz" else 0):
        path.unlink()
        path.write_bytes(whole[:n] + bytes([whole[n] ^ 0xFF]) + whole[n + 1 :])
        try:
            y = result(path)
        except (xrt.ArgumentError, xrt.UnsupportedError):
            continue
        np.testing.assert_array_equal(y, Y)


def test_what_is_no_file_of_weights_is_named():
    Path("w.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(xrt.ArgumentError, match="Git LFS pointer"):
        result("w.safetensors")
    with pytest.raises(xrt.ArgumentError, match="folder"):
        result(".")
    with pytest.raises(FileNotFoundError):
        result("absent.npz")


@pytest.mark.parametrize("words", [["w.npz", "x.npy"], ["x.npy", "--bind", "w.npz"], ["all.npz"]])
def test_the_command_takes_weights(words):
    Path("layer.mlir").write_text(layer())
    np.save("x.npy", X)
    np.savez("all.npz", B, W, X)
    npz({"dense/0/w": W, "dense/0/b": B})
    subprocess.run([XRT, "run", "layer.mlir", *words, "-o", "out"], check=True, timeout=60)
    np.testing.assert_array_equal(np.load("out/0.npy"), Y)
