"""Indices, sizes that come from data, and ops that address storage."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, check, strictly

import xrt
import xrt.torch


def test_negative_indices(device):
    def f(x, i):
        changed = x.index_put((i,), x[:3], accumulate=True), x.index_fill(1, i, 7.0)
        return x[i], x[:, i], x[i, i], x[-1, -3:], changed

    check(
        f, torch.randn(4, 5, device=device), torch.tensor([-1, 0, -4], device=device), dynamic=True
    )


INDEXING = {
    "index": lambda x, i: x[i],
    "index_put": lambda x, i: x.index_put((i,), x[0]),
    "index_select": lambda x, i: x.index_select(0, i),
    "gather": lambda x, i: x.gather(0, i[:, None]),
    "embedding": lambda x, i: F.embedding(i, x),
    "scatter": lambda x, i: x.scatter(0, i[:, None], 1.0),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
}


@pytest.mark.parametrize("name", INDEXING)
def test_an_index_out_of_range_raises(name, device):
    """Cut to 32 bits, the last two indices would be in range."""
    compiled, x = strictly(INDEXING[name]), torch.randn(4, 3, device=device)
    for bad in (4, -5 if name in ("index", "index_put") else -1, 2**32 + 1, -(2**32)):
        with pytest.raises(IndexError, match=rf"index {bad}\b"):
            compiled(x, torch.tensor([0, bad], device=device))
    good = torch.tensor([3, 0], device=device)
    assert_same(compiled(x, good), INDEXING[name](x, good))


@pytest.mark.parametrize("name", ["index", "index_select", "gather", "embedding"])
def test_no_index_is_in_an_empty_axis(name, device):
    x, i = torch.ones(0, 3, device=device), torch.tensor([0], device=device)
    with pytest.raises(IndexError, match=r"index 0 .* size 0"):
        strictly(INDEXING[name])(x, i)


def test_the_offsets_of_bags_are_checked(device):
    compiled, table = strictly(lambda *xs: F.embedding_bag(*xs)), torch.randn(4, 2, device=device)
    index, *offsets = torch.tensor([[3, 1, 1], [0, 0, 3], [0, 2, 1], [1, 2, 2], [0, 2, 4]]).to(
        device
    )
    assert_same(compiled(index, table, offsets[0]), F.embedding_bag(index, table, offsets[0]))
    for bad in offsets[1:]:
        with pytest.raises(RuntimeError, match="offsets that rise from 0"):
            compiled(index, table, bad)


# Sizes from data


def test_sizes_may_depend_on_data(device):
    def f(x):
        return x.nonzero(), x[x > 0] * 2

    compiled = strictly(f)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        for x in ([[0, 1], [-2, 3]], [[0, 0], [0, 0]], [[1, 1], [1, 1]]):
            x = torch.tensor(x, device=device)
            torch.testing.assert_close(compiled(x), f(x))


def test_views_may_depend_on_data(device):
    def f(x, n):
        y, i = x + 1, n.item()
        return y[:i] * 2, y[i::2] * 2, y[i] * 2, y[y > 2][1:] * 2

    compiled, x = strictly(f), torch.arange(5.0, device=device)
    for n in torch.tensor([3, -2, 0], device=device):
        torch.testing.assert_close(compiled(x, n), f(x, n))
    with pytest.raises(IndexError, match="index 5"):
        compiled(x, torch.tensor(5, device=device))


def test_an_empty_selection_has_no_maximum(device):
    compiled, x = strictly(lambda x: x[x > 0].max()), torch.tensor([1.0, 2.0], device=device)
    assert compiled(x).item() == 2
    with pytest.raises(xrt.ArgumentError, match="an element to take the max of"):
        compiled(-x)


# Storage


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_offset_counts_from_the_start_of_the_storage(dynamic, device):
    def f(x):
        return x.as_strided((2, 2), (1, 2), 3) + 1, x.as_strided((2,), (3,)) + 1

    compiled, storage = strictly(f, dynamic), torch.arange(20.0, device=device)
    for x in (storage[:10].clone(), storage[2:12], storage[:10], storage[5:15]):
        assert_same(compiled(x), f(x))


def test_a_view_past_the_end_of_a_later_input_is_refused(device):
    compiled = strictly(lambda x: x.as_strided((8,), (1,)) + 1, dynamic=True)
    storage = torch.arange(10.0, device=device)
    assert_same(compiled(storage), storage[:8] + 1)
    with pytest.raises(xrt.ArgumentError, match="past the end"):
        compiled(storage[:5])


def test_a_scatter_keeps_the_storage_around_its_operand(device):
    def f(x):
        return x[2:].slice_scatter(x[:2], 0, 0, 2).as_strided((3,), (1,), 1) + 1

    x = torch.arange(10.0, device=device)
    with pytest.warns(xrt.torch.FallbackWarning, match="slice_scatter"):
        assert_same(torch.compile(f, backend="xrt")(x), f(x))
