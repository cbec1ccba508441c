"""Forward and backward together."""

import copy

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, strictly
from torch import nn
from torch.utils.checkpoint import checkpoint


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(2, 8, 3, padding=1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(8, 16, 3, stride=2, padding=1, groups=2),
            nn.AvgPool2d(2, 1),
        )
        self.words = nn.Embedding(10, 16)
        self.norm, self.head = nn.LayerNorm(16), nn.Linear(16, 4)

    def forward(self, images, words, labels):
        x = torch.cat([self.features(images).flatten(2).mT, self.words(words)], 1)[:, None]
        x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        return F.cross_entropy(self.head(F.gelu(self.norm(x)).mean((1, 2))), labels)


def losses(model, forward, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for batch in batches:
        loss = forward(*batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def test_twenty_steps_give_eager_losses(device):
    eager = Classifier().to(device)
    model = copy.deepcopy(eager)
    batches = 10 * [
        (torch.randn(n, 2, 12, 12), torch.randint(10, (n, 3)), torch.randint(4, (n,)))
        for n in (6, 9)
    ]
    batches = [[x.to(device) for x in batch] for batch in batches]
    for x in (x for batch in batches for x in batch):
        torch._dynamo.mark_dynamic(x, 0)
    expected = list(losses(eager, eager, batches))
    assert expected[-1] < expected[1] * 0.8
    actual = list(losses(model, strictly(model, dynamic=None), batches))
    assert actual == pytest.approx(expected, abs=1e-4)
    assert_same(model.state_dict(), eager.state_dict(), 1e-3)


def masked_attention(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, attn_mask=mask.detach() > 0.5)


GRADIENTS = {
    "grouped attention": (
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, scale=0.3, enable_gqa=True),
        [(2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 8)],
    ),
    "masked attention": (masked_attention, [(2, 2, 9, 8), (2, 2, 3, 8), (2, 2, 3, 8), (9, 3)]),
    "transposed convolution": (
        lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, 1, groups=2, dilation=2),
        [(2, 4, 5, 6), (4, 3, 3, 2), (6,)],
    ),
    "pools": (
        lambda x: F.adaptive_avg_pool2d(F.avg_pool2d(x, 3, 2, 1, True, False), (3, 2)),
        [(2, 3, 10, 9)],
    ),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(name, device):
    function, shapes = GRADIENTS[name]
    xs = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    ours, theirs = strictly(function)(*xs), function(*xs)
    seed = torch.randn_like(theirs)
    gradients = (torch.autograd.grad(y, xs, seed, allow_unused=True) for y in (ours, theirs))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_a_gradient_may_come_in_a_lazy_form(device):
    x = torch.ones(1, dtype=torch.complex64, device=device, requires_grad=True)
    turned, doubled = strictly(lambda x: (x * 2j, x.real * 2))(x)
    z = torch.tensor([1 + 2j], device=device)
    zeros = torch._efficientzerotensor(1, device=device)
    cases = (turned, z.conj(), -4 - 2j), (doubled, z.conj().imag, -4), (doubled, zeros, 0)
    for y, gradient, expected in cases:
        assert torch.autograd.grad(y, x, gradient, retain_graph=True)[0].item() == expected


def test_a_checkpoint_draws_the_same_numbers_again(device):
    def f(x):
        return checkpoint(lambda x: F.dropout(x.exp(), 0.5).square(), x, use_reentrant=False)

    x = torch.randn(40, device=device, requires_grad=True)
    y = strictly(f)(x)
    assert 0 < y.count_nonzero() < 40
    assert_same(torch.autograd.grad(y.sum(), x)[0], 2 * y)


class CountsItsGradients(torch.autograd.Function):
    @staticmethod
    def forward(context, x, count):
        context.save_for_backward(count)
        return x * 2

    @staticmethod
    def backward(context, gradient):
        (count,) = context.saved_tensors
        result = (gradient * 2).median() * count  # in a turn after PyTorch's
        count.add_(1)
        return result, None


@pytest.mark.filterwarnings("ignore::xrt.torch.FallbackWarning")
def test_a_backward_pass_reads_an_input_before_it_changes_it(device):
    x, count = torch.ones(3, device=device, requires_grad=True), torch.ones(3, device=device)
    f = torch.compile(lambda *xs: CountsItsGradients.apply(*xs), backend="xrt", fullgraph=True)
    f(x, count).sum().backward()
    assert (x.grad.tolist(), count.tolist()) == ([2] * 3, [2] * 3)


aten = torch.ops.aten

# What attention becomes on a GPU. XRT runs these ops on any device, and PyTorch on no other.
GPU_ATTENTION = {
    "flash": lambda *qkv: aten._scaled_dot_product_flash_attention(*qkv, 0.0, True),
    "efficient": lambda *qkv: aten._scaled_dot_product_efficient_attention(
        *qkv, None, True, 0.0, True
    ),
    "cudnn": lambda *qkv: aten._scaled_dot_product_cudnn_attention(*qkv, None, True, 0.0, True),
}


@pytest.mark.parametrize("name", GPU_ATTENTION)
def test_the_attention_ops_of_a_gpu(name, device):
    """The flash kernel lines up the last query and key, and the others the first."""
    xs = [torch.randn(2, 3, n, 8, device=device, requires_grad=True) for n in (5, 7, 7)]
    mask = torch.ones(5, 7, dtype=torch.bool, device=device).tril(2 if name == "flash" else 0)
    ours = strictly(lambda *qkv: GPU_ATTENTION[name](*qkv)[0], dynamic=True)(*xs)
    theirs = F.scaled_dot_product_attention(*xs, attn_mask=mask)
    gradients = (torch.autograd.grad(y.square().sum(), xs) for y in (ours, theirs))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
