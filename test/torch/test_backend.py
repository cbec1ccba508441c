"""What torch.compile(backend="xrt") promises, on small functions."""

import copy
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, check, no_recompiles, strictly
from torch import nn

import xrt
import xrt.torch


def small_network(device):
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 3)).to(device)


def test_the_backend_needs_no_import_and_no_compiler():
    code = """if True:
        import torch
        print(torch.compile(lambda x: x * 2 + 1, backend="xrt")(torch.arange(3)).tolist())"""
    bare = os.environ | {"PYTHONPATH": ":".join(sys.path), "PATH": "", "CC": "", "CXX": ""}
    done = subprocess.run([sys.executable, "-c", code], env=bare, capture_output=True, text=True)
    assert done.stdout == "[1, 3, 5]\n", done.stderr


@torch.no_grad()
def test_new_sizes_cost_no_compile(device, compiles):
    model = small_network(device)
    compiled = strictly(model, dynamic=True)
    compiled(torch.randn(2, 5, 8, device=device))
    with no_recompiles():
        for shape in ((3, 7, 8), (40, 2, 8), (9, 9, 8)):
            x = torch.randn(shape, device=device)
            assert_same(compiled(x), model(x))
    assert len(compiles) == 1
    for shape in ((0, 3, 8), (1, 1, 8)):
        x = torch.randn(shape, device=device)
        assert_same(compiled(x), model(x))


def test_numbers_may_be_symbolic(device):
    def f(x, n, scale):
        head = x[:n] * scale + n
        return head / x.shape[0] ** 0.5, torch.arange(n, device=device) - x.shape[0], n * 2 + 1

    compiled = strictly(f, dynamic=True)
    for size, n, scale in ((9, 3, 0.5), (12, 7, 0.25), (5, 4, -3.0)):
        x = torch.randn(size, device=device)
        assert_same(compiled(x, n, scale), f(x, n, scale))


def test_the_groups_of_a_convolution_may_come_from_a_size(device):
    def blur(x):
        return F.conv1d(x, x.new_ones(x.shape[1], 1, 3), groups=x.shape[1])

    compiled = strictly(blur, dynamic=True)
    for shape in ((2, 4, 9), (3, 5, 8)):
        x = torch.randn(shape, device=device)
        assert_same(compiled(x), blur(x))


def test_an_integer_too_large_for_a_size(device):
    compiled, x = strictly(lambda x, n: x + n, dynamic=True), torch.arange(3, device=device)
    for n in (5, 2**60, -(2**61)):
        assert_same(compiled(x, n), x + n)


def test_types_are_promoted(device):
    def f(i, h, d, b):
        return i / 2, i + 0.5, h * d, h + i, b + b, b * 3, i.sum(), i > 1.5, h * 1e5 / 1e5, i // -2

    i = torch.arange(-3, 3, dtype=torch.int32, device=device)
    check(f, i, i.half() / 8, torch.tensor(1.5, dtype=torch.float64, device=device), i > 0)


def test_autocast_and_inference_mode(device):
    model, x = small_network(device), torch.randn(4, 8, device=device)
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16):
        assert_same(strictly(model, freeze=True)(x), model(x), 1e-2)


def test_results_have_eager_strides(device):
    def f(x, image, w):
        return x.t() + 1, x[::2, 1:].exp(), (x * 2).t()[1:], F.conv2d(image, w).relu(), image * 2

    image = torch.randn(2, 3, 6, 5, device=device).to(memory_format=torch.channels_last)
    check(f, torch.randn(4, 6, device=device), image, torch.randn(4, 3, 3, 3, device=device))


def test_inputs_may_have_any_strides(device):
    x = torch.randn(6, 8, device=device)
    views = (x.t(), x[1::2, 3:], x[0].expand(3, 8), x.flatten()[1:])
    check(lambda *xs: [y.sin() for y in xs], *views)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_scatter_into_repeated_rows_has_rows_of_its_own(dynamic, device):
    def f(x):
        rows = x[:1].expand(x.shape)
        return rows.select_scatter(x[2], 0, 1), rows.slice_scatter(x[1:] * 2, 0, 1)

    check(f, torch.randn(3, 4, device=device), dynamic=dynamic)


def test_views_share_memory(device):
    def f(x):
        y = x + 1
        return x[1:], y, y.t()

    x = torch.zeros(3, 2, device=device)
    tail, y, transposed = strictly(f)(x)
    tail += 5
    y[0, 1] = 7
    assert x.tolist() == [[0, 0], [5, 5], [5, 5]]
    assert transposed.tolist() == [[1, 1, 1], [7, 1, 1]]


def test_dense_tensors_pass_without_copies(device, monkeypatch):
    addresses, real = [], xrt._core.call_into

    def spy(executable, arguments, results):
        addresses.extend((x.data_ptr(), x.is_contiguous()) for x in (*arguments, *results))
        return real(executable, arguments, results)

    monkeypatch.setattr(xrt._core, "call_into", spy)
    x = torch.randn(2, 3, 4, device=device).permute(2, 0, 1)
    y = strictly(lambda x: x + 1)(x)
    assert addresses == [(x.data_ptr(), True), (y.data_ptr(), True)]


def test_results_are_ordinary_tensors(device):
    x = torch.ones(3, device=device)
    first, second = strictly(lambda x: (x.clone(), x.clone()))(x)
    first.resize_(100).zero_()
    assert x.tolist() == second.tolist() == [1, 1, 1]


def test_inputs_are_changed(device):
    def f(x, y):
        x[1:, ::2].mul_(2)
        y.add_(x[0])
        x[0, -1] = 9
        return x.sum()

    ours = torch.randn(3, 4, device=device)
    theirs = ours.clone()
    assert_same(strictly(f)(ours, ours[2]), f(theirs, theirs[2]))
    assert_same(ours, theirs)


def test_integer_division_by_zero_raises():
    compiled = strictly(lambda x, y: x // y)
    assert compiled(torch.tensor([7, -7]), torch.tensor([2, 2])).tolist() == [3, -4]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(torch.tensor([7, -7]), torch.tensor([2, 0]))
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        strictly(lambda x: x % 256)(torch.ones(2, dtype=torch.uint8))


# Weights


@torch.no_grad()
def test_results_follow_the_weights(device):
    model, x = small_network(device), torch.randn(4, 8, device=device)
    compiled = strictly(model)
    before = compiled(x)
    model[0].weight.data.mul_(-2)
    model[3].bias = nn.Parameter(torch.randn(3, device=device))
    assert_same(compiled(x), model(x))
    assert not torch.allclose(before, model(x))


@torch.no_grad()
def test_frozen_weights_are_read_once(device, compiles):
    model, x = small_network(device), torch.randn(4, 8, device=device)
    compiled, expected = strictly(model, freeze=True), model(x)
    assert_same(compiled(x), expected)
    model[0].weight.zero_()
    assert_same(compiled(x), expected)
    assert [len(bound) for _, _, bound, *_ in compiles] == [6]


@torch.no_grad()
def test_each_frozen_instance_has_its_own_weights(device, compiles):
    x, compiled = torch.randn(4, 8, device=device), strictly(lambda m, x: m(x), freeze=True)
    models = [small_network(device) for _ in range(2)]
    for model in models * 2:
        assert_same(compiled(model, x), model(x))
    assert len(compiles) == 2
    for _ in range(3):  # a new tensor may have the address of a dead one
        model = small_network(device)
        assert_same(compiled(model, x), model(x))


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3))
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.count.add_(1)
        self.total = self.total + x * self.weight
        return self.total / self.count


@torch.no_grad()
def test_state_is_not_frozen(device, compiles):
    model = Stateful().to(device)
    compiled = strictly(copy.deepcopy(model), freeze=True)
    for x in torch.randn(6, 3, device=device):
        assert_same(compiled(x), model(x))
    assert len(compiles) <= 2


class StatefulInTwoGraphs(Stateful):
    def forward(self, x):
        y = x * self.weight + self.count
        torch._dynamo.graph_break()
        self.count.add_(1)
        return y


@torch.no_grad()
def test_state_that_another_graph_changes_is_not_frozen(device, compiles):
    model = StatefulInTwoGraphs().to(device)
    compiled = torch.compile(copy.deepcopy(model), backend="xrt", options={"freeze": True})
    for x in torch.randn(6, 3, device=device):
        assert_same(compiled(x), model(x))
    assert len(compiles) == 3


# What XRT lacks


@torch.library.custom_op("xrt_test::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


def with_a_gap(x):
    return twice(twice(x.sin()).t() + 1).cos()


def test_a_lacking_op_runs_in_pytorch_with_one_warning(device):
    compiled = torch.compile(with_a_gap, backend="xrt")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in (2, 2, 3, 4):
            x = torch.randn(size, 5, device=device)
            assert_same(compiled(x), with_a_gap(x))
    messages = [str(w.message) for w in caught if w.category is xrt.torch.FallbackWarning]
    assert len(messages) == 1 and "xrt_test.twice" in messages[0]


def test_strict_mode_raises(device):
    with pytest.raises(Exception, match=r"UnsupportedError: XRT cannot run xrt_test\.twice"):
        strictly(with_a_gap)(torch.ones(2, 2, device=device))


def test_an_op_may_be_lacking_for_its_arguments(device):
    def f(x):
        return torch.fft.rfft(x + 1).abs()

    x = torch.randn(3, 10, device=device)
    with pytest.warns(xrt.torch.FallbackWarning, match="_fft_r2c.*symbolic"):
        assert_same(torch.compile(f, backend="xrt", dynamic=True)(x), f(x))


def test_a_rewrite_of_pytorchs_is_used_only_where_it_holds(device):
    def f(x, bounds):
        return [torch.bucketize(*pair) for pair in ((x, bounds), (x[0], bounds), (x, bounds[:0]))]

    x, bounds = torch.randn(4, device=device), torch.tensor([-0.5, 0.0, 0.5], device=device)
    with pytest.warns(xrt.torch.FallbackWarning, match="bucketize"):
        assert_same(torch.compile(f, backend="xrt", fullgraph=True)(x, bounds), f(x, bounds))


def test_control_flow_runs_in_pytorch(device):
    def f(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1

    compiled, x = torch.compile(f, backend="xrt", fullgraph=True), torch.ones(3, device=device)
    with pytest.warns(xrt.torch.FallbackWarning, match="cond"):
        assert_same([compiled(x), compiled(-x)], [(x * 2).sin() + 1, (x * 2).cos() + 1])


def test_a_wrong_option_is_named():
    with pytest.raises(Exception, match="among strict, freeze, exact, got 'frozen'"):
        torch.compile(lambda x: x + 1, backend="xrt", options={"frozen": True})(torch.ones(1))


def test_random_numbers_are_pytorchs():
    def f(x):
        return F.dropout(x + torch.randn_like(x), 0.3) * torch.rand(x.shape)

    compiled, x = strictly(f), torch.ones(50)
    results = []
    for function in (compiled, f):
        torch.manual_seed(1)
        results.append([function(x), function(x)])
    assert_same(*results)


# Threads and streams


def test_the_thread_count_follows_pytorch(compiles):
    compiled, x, before = strictly(torch.sin), torch.randn(9), torch.get_num_threads()
    try:
        for count in (1, 3, 1):
            torch.set_num_threads(count)
            assert_same(compiled(x), x.sin())
    finally:
        torch.set_num_threads(before)
    assert [threads for *_, threads in compiles] == [1, 3]


def test_threads_may_share_a_function(device):
    compiled = strictly(lambda x: x @ x.t(), dynamic=True)
    xs = [torch.randn(n, 40, device=device) for n in range(2, 30)]
    compiled(xs[0])
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(compiled, xs)), [x @ x.t() for x in xs], 1e-4)


def test_work_goes_on_the_current_stream(device):
    if device.type != "cuda":
        pytest.skip("it needs --device cuda")
    compiled, x = strictly(lambda x: x * 2), torch.zeros(1 << 20, device=device)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        compiled(x)
        torch.cuda._sleep(200_000_000)  # on any other stream, the call would overtake the fill
        assert compiled(x.fill_(3)).sum().item() == 6 << 20


def test_a_cuda_graph_is_refused(device):
    if device.type != "cuda":
        pytest.skip("it needs --device cuda")
    compiled, x = strictly(lambda x: x * 2), torch.zeros(4, device=device)
    compiled(x)
    with (
        pytest.raises(xrt.UnsupportedError, match="cannot capture"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        compiled(x + 1)


def test_a_graph_may_span_devices(device):
    def f(x, y):
        return ((x + 1).to(device) * y + torch.tensor(2.0)).cpu().exp()

    check(f, torch.randn(5), torch.randn(5, device=device))
