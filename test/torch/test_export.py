"""xrt.torch.export, and what shows only in the program that it makes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import strictly
from torch import nn
from torch.export import Dim

import xrt
import xrt.torch


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *xs):
        return self.function(*xs)


class Embedder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(20, 16), nn.Embedding(12, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, ids):
        x = self.words(ids) + self.places.weight[: ids.shape[1]]
        return {"mean": self.layer(x).mean(1), "first": x[:, 0].t()}


SHAPES = ({0: Dim("batch"), 1: Dim("length", max=12)},)


def run(executable, *arguments):
    return [torch.from_dlpack(y) for y in executable(*arguments)]


@torch.no_grad()
def test_an_export_runs_at_any_size_with_its_own_weights(device):
    model = Embedder().to(device).eval()
    exe = xrt.torch.export(
        model, (torch.randint(20, (3, 5), device=device),), dynamic_shapes=SHAPES
    )
    assert [str(t) for t in exe.arguments] == ["int64[batch, length]"]
    batches = [torch.randint(20, shape, device=device) for shape in ((1, 1), (2, 12), (7, 3))]
    expected = [list(model(ids).values()) for ids in batches]
    model.words.weight.zero_()
    torch.testing.assert_close([run(exe, ids) for ids in batches], expected, rtol=1e-4, atol=1e-4)
    with pytest.raises(xrt.ArgumentError, match="12"):
        exe(np.zeros((2, 13), np.int64))
    with pytest.raises(IndexError, match="index 20"):
        exe(np.full((2, 2), 20))


@torch.no_grad()
def test_an_export_runs_without_pytorch(tmp_path):
    model, ids = Embedder().eval(), torch.tensor([[1, 2, 3], [4, 5, 6]])
    program, weights = xrt.torch.lower(model, (ids,), SHAPES)
    xrt.save(program, tmp_path / "model.xrt", bind=weights)
    code = """if True:
        import sys
        sys.modules["torch"] = None
        import numpy as np, xrt
        print(np.asarray(xrt.load(sys.argv[1])(np.array([[4, 5, 6]]))[0]).tolist())"""
    text = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.xrt"])
    torch.testing.assert_close(torch.tensor(json.loads(text)), model(ids)["mean"][1:])


def test_nans_rank_highest_on_a_simulated_gpu(tmp_path):
    """There, a NaN that is negated has no sign."""
    driver = Path(os.environ.get("XRT_BUILD", "build"), "libcuda_sim.so").resolve()
    if not driver.exists():
        pytest.skip(f"there is no {driver}")
    model = Function(lambda x: (x.topk(4)[1], x.topk(4, largest=False)[1]))
    (tmp_path / "program").write_bytes(xrt.torch.lower(model, (torch.ones(5),))[0])
    code = """if True:
        import sys, numpy as np, xrt
        exe = xrt.compile(open(sys.argv[1], "rb").read(), "cuda")
        print([np.asarray(y).tolist() for y in exe(np.float32([1, -np.nan, -2, np.inf, -1]))])"""
    text = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "program"],
        env=os.environ | {"XRT_CUDA_DRIVER": str(driver)},
    )
    assert json.loads(text) == [[1, 3, 0, 4], [2, 4, 0, 3]]


def kernels_of(model, *shapes):
    """Each as the kinds of its stages, and all their ops."""
    program, weights = xrt.torch.lower(model.eval(), [torch.ones(shape) for shape in shapes])
    kernels = json.loads(xrt.explain(program, bind=weights, json=True))["kernels"]
    return [([stage["kind"] for stage in kernel["stages"]], kernel["ops"]) for kernel in kernels]


def test_layers_reach_the_tuned_kernels():
    layers = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.Linear(64, 64))
    ((kinds, _),) = kernels_of(layers, (256, 64))
    assert kinds.count("product") == 2
    kinds, ops = kernels_of(Function(F.scaled_dot_product_attention), *[(2, 4, 512, 32)] * 3)[-1]
    assert kinds.count("product") == 2 and "exponential" in ops
    (kinds, ops), *_ = kernels_of(nn.Conv2d(32, 32, 3), (1, 32, 30, 30))
    assert "product" in kinds and "winograd" in ops


def test_the_package_imports_its_part_for_pytorch_at_first_use(monkeypatch):
    monkeypatch.delattr(xrt, "torch")
    assert xrt.torch is sys.modules["xrt.torch"]


def test_sizes_that_the_trace_ruled_out_are_refused():
    model = Function(lambda x: x * 2 if x.shape[0] % 3 == 1 else x)
    exe = xrt.torch.export(model, (torch.ones(4),), (({0: Dim.AUTO},),))
    assert run(exe, torch.ones(7))[0].tolist() == [2] * 7
    with pytest.raises(xrt.ArgumentError, match=r"traced for .*Mod"):
        exe(torch.ones(5))


def test_an_integer_argument_may_be_a_size():
    model = Function(lambda x, n, flag: (x[:n] + n, n + x.shape[0]) if flag else x)
    exe = xrt.torch.export(model, (torch.ones(9), 3, True), ((None, Dim.DYNAMIC, None),))
    assert [y.tolist() for y in run(exe, torch.ones(9), 4)] == [[5] * 4, 13]


def test_what_an_executable_cannot_do_is_named():
    with pytest.raises(xrt.UnsupportedError, match=r"changes .*eval\(\)"):
        xrt.torch.export(nn.BatchNorm1d(2), (torch.ones(3, 2),))
    with pytest.raises(xrt.UnsupportedError, match=r"aten\.rand_like"):
        xrt.torch.export(Function(torch.rand_like), (torch.ones(3),))


def test_sizes_may_depend_on_data():
    def f(x, n):
        count = n.item()
        torch._check(count >= 0)
        torch._check(count <= 4)
        return x[x > 0], x[:count] * 2

    exe = xrt.torch.export(Function(f), (torch.randn(4), torch.tensor(2)))
    x = torch.tensor([1.0, -2, 3, 0])
    assert [y.tolist() for y in run(exe, x, torch.tensor(3))] == [[1, 3], [2, -4, 6]]


def test_a_table_may_be_empty():
    model = Function(lambda x, i: (x.index_select(0, i), x[i], x.index_add(0, i, x[i])))
    examples = torch.ones(3), torch.tensor([0, 1])
    exe = xrt.torch.export(model, examples, (({0: Dim("n")}, {0: Dim("k")}),))
    x, i = torch.tensor([1.0, 2.0]), torch.tensor([1])
    assert [y.tolist() for y in run(exe, x, i)] == [[2], [2], [1, 4]]
    assert [y.shape for y in exe(x[:0], i[:0])] == [(0,)] * 3
    with pytest.raises(IndexError, match=r"index 1 .* size 0"):
        exe(x[:0], i)


INDEXING = {
    "gather": lambda x, i: x.gather(0, i),
    "index_select": lambda x, i: x.index_select(0, i),
    "embedding": lambda x, i: F.embedding(i, x[:, None])[:, 0],
}


@pytest.mark.parametrize("name", INDEXING)
def test_indices_keep_64_bits(name, tmp_path):
    """The table is a file with holes, so that it takes no memory."""
    table = np.memmap(tmp_path / "table", np.uint8, "w+", shape=2**32 + 8)
    places = np.array([5, 2**31 + 5, 2**32 + 5])
    table[places] = 1, 2, 3
    examples = torch.zeros(9, dtype=torch.uint8), torch.tensor([0, 1, 2])
    exe = xrt.torch.export(Function(INDEXING[name]), examples, (({0: Dim("n")}, None),))
    assert exe.arguments[1].dtype == np.int64
    assert np.asarray(exe(table, places)[0]).tolist() == [1, 2, 3]


# Casts of constants

INTEGERS = [getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
SMALL = [getattr(torch, f"float8_{kind}") for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")]
TYPES = [torch.bool, *INTEGERS, *FLOATS, *SMALL, torch.complex64, torch.complex128]

# Ties, numbers that round differently by way of float32, and the ends of the integer types.
FRACTIONS = [-0.0, 0.75, -2.5, 100.9, 1 + 2**-11 + 2**-30, 1 + 2**-8 + 2**-30, 3e9, 1.5e19]
WHOLE = [0, 1, -128, 255, 2049, 65535, 2**24 + 2**16 + 1, 2**32 - 1, -(2**63), 2**64 - 1]


def holds(dtype, value):
    if dtype == torch.bool:
        return True
    info = torch.iinfo(dtype) if dtype in INTEGERS else torch.finfo(dtype)
    return info.min <= value <= info.max


def casts_from(source):
    """Each value that is in range for both types."""
    values = [False, True] if source == torch.bool else WHOLE if source in INTEGERS else FRACTIONS
    values = [value for value in values if holds(source, value)]
    stored = [torch.full((), value, dtype=source).item().real for value in values]
    return [(v, t) for v, s in zip(values, stored, strict=True) for t in TYPES if holds(t, s)]


def bits(x):
    return x.dtype, x.contiguous().view(torch.uint8).tolist()


@pytest.mark.filterwarnings("ignore:Casting complex values")
@pytest.mark.parametrize("source", TYPES, ids=str)
def test_a_cast_of_a_splat_folds_to_eager_values(source, compiles):
    cases = casts_from(source)
    assert {target for _, target in cases} == set(TYPES)

    def f():
        splats = {value: torch.full((2,), value, dtype=source) for value, _ in cases}
        return [splats[value].to(target) for value, target in cases]

    for case, ours, theirs in zip(cases, strictly(f)(), f(), strict=True):
        assert bits(ours) == bits(theirs), case
    ((program, *_),) = compiles
    assert json.loads(xrt.explain(program, json=True))["kernels"] == []


@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_a_cast_of_data_rounds_alike(device):
    cases = {source: casts_from(source) for source in (torch.float64, torch.int64, torch.uint64)}
    groups = [(s, t, [v for v, u in cases[s] if u == t]) for s in cases for t in TYPES]
    xs = [torch.tensor(values, dtype=source).to(device) for source, _, values in groups]

    def f(xs):
        return [x.to(target) for x, (_, target, _) in zip(xs, groups, strict=True)]

    assert [*map(bits, strictly(f)(xs))] == [*map(bits, f(xs))]


@pytest.mark.parametrize(
    ("options", "folds"),
    [
        ({}, True),
        ({"non_blocking": False, "copy": False}, True),
        ({"non_blocking": True}, False),
        ({"copy": True}, False),
        ({"memory_format": torch.contiguous_format}, False),
        ({"memory_format": torch.preserve_format}, False),
    ],
    ids=str,
)
def test_each_condition_stops_the_fold(options, folds):
    model = Function(lambda: torch.full((2, 3), 2.75).t().to(torch.int32, **options))
    assert "aten.to.dtype" in str(torch.export.export(model, ()).graph)
    program, _ = xrt.torch.lower(model, ())
    kernels = json.loads(xrt.explain(program, json=True))["kernels"]
    assert ("convert" in str(kernels)) != folds
    assert np.asarray(xrt.torch.export(model, ())()[0]).tolist() == [[2, 2]] * 3
