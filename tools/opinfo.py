"""Runs PyTorch's own OpInfo samples through XRT's backend, against eager mode.

It prints each op that does not run whole in XRT, and a summary. It fails if a result is wrong, or
if under 90% of the ops whose decomposition is all Core ATen run whole.
"""

import argparse
import itertools
import logging
import math
import re
import sys
import warnings
from collections import Counter
from functools import partial

import torch
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing._internal import common_methods_invocations as operators
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

import xrt.torch
from xrt.torch._decompose import decompositions

# From the worst to the best. An op is as good as its worst sample.
WRONG, FAILS, REWRITTEN, UNTRACED, LACKING, STRIDES, RUNS = OUTCOMES = (
    "wrong",
    "fails",
    "PyTorch's own trace differs",
    "PyTorch cannot trace it",
    "falls back",
    "runs, with other strides",
    "runs",
)

# Their elements are undefined, so only types and shapes are compared.
UNDEFINED = re.compile(r"(new_)?empty.*|resize_.*")

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 6e-2}
EDGES = [math.nan, math.inf, -math.inf, 0, 1, -1, 0.5, 2]
SAMPLES_A_GRAPH = 16


class CoreCheck(TorchDispatchMode):
    """Decomposes what it can, and notes whether all that is left is Core ATen."""

    table = core_aten_decompositions().materialize()

    def __init__(self):
        super().__init__()
        self.is_core = True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if torch.Tag.core not in op.tags and op in self.table:
            with self:
                result = self.table[op](*args, **(kwargs or {}))
            if result is not NotImplemented:
                return result
        self.is_core &= torch.Tag.core in op.tags or is_core_when_functional(op)
        return op(*args, **(kwargs or {}))


def is_core_when_functional(op):
    name, _, overload = op.__name__.partition(".")
    twin = getattr(getattr(torch.ops.aten, name.removesuffix("_"), None), overload, None)
    return name == "lift_fresh" or torch.Tag.core in getattr(twin, "tags", ())


def is_core(op, samples):
    samples = fresh(samples)
    try:
        with torch._dispatch.python.enable_python_dispatcher(), CoreCheck() as check:
            apply(op.op, samples)
    except Exception:
        return False
    return check.is_core


# Samples


def is_tensor(x):
    return isinstance(x, torch.Tensor)


def fresh(samples):
    """Copies that keep strides and offsets, for an op that changes its arguments."""

    def copy(x):
        if x.layout != torch.strided:
            return x.detach().clone()
        storage = x.untyped_storage().clone()
        y = x.new_empty(0).set_(storage, x.storage_offset(), x.shape, x.stride())
        return y.requires_grad_(x.requires_grad)

    return tree_map_only(torch.Tensor, copy, samples)


def with_edges(x):
    if not x.is_floating_point() or x.layout != torch.strided:
        return x
    edges = x.new_tensor(EDGES)[torch.randint(len(EDGES), x.shape)]
    return edges.where(torch.rand_like(edges) < 0.3, x.detach()).requires_grad_(x.requires_grad)


def transposed(x):
    """The same elements, with the first axis innermost."""
    if x.ndim < 2 or x.layout != torch.strided:
        return x
    moved = x.detach().movedim(0, -1).contiguous().movedim(-1, 0)
    return moved.requires_grad_(x.requires_grad)


def samples_of(op, dtype, options):
    """Spread evenly over all that the op has."""
    torch.manual_seed(options.offset)
    made = op.sample_inputs(options.device, dtype, requires_grad=options.gradients)
    every = list(itertools.islice(made, 500))
    step = max(len(every) // options.samples, 1) if options.samples else 1
    some = every[(options.offset - 1) % step :: step][: options.samples or None]
    samples = [(s.input, tuple(s.args), dict(s.kwargs)) for s in some]
    if options.edges:
        samples = tree_map_only(torch.Tensor, with_edges, samples)
    return tree_map_only(torch.Tensor, transposed, samples) if options.transposed else samples


def choose_samples(op, options):
    types = [dtype for dtype in options.types if op.supports_dtype(dtype, options.device)]
    if options.gradients:
        types = [dtype for dtype in types if dtype.is_floating_point and op.supports_autograd]
    chosen = [sample for dtype in types for sample in samples_of(op, dtype, options)]
    return [sample for sample in chosen if runs_eagerly(op, sample)]


def runs_eagerly(op, sample):
    try:
        seeded(apply, op, [sample])
    except Exception:
        return False
    return True


# Running


def apply(function, samples):
    return [function(x, *args, **kwargs) for x, args, kwargs in samples]


def top_elements(x, k, dim=-1, *options):
    """Which of several equal elements `topk` picks is undefined, so this reads what it picked."""
    values, places = x.topk(k, dim, *options)
    return values, x.gather(dim, places)


def gradients(results, samples):
    ys, xs = (
        [x for x in tree_leaves(tree) if is_tensor(x) and x.requires_grad]
        for tree in (results, samples)
    )
    seeds = [torch.randn(y.shape, dtype=y.dtype, device=y.device) for y in ys]
    return torch.autograd.grad(ys, xs, seeds, materialize_grads=True) if ys and xs else ()


def seeded(run, op, samples):
    """The results, and the gradients of the samples that ask for them."""
    samples = fresh(samples)
    torch.manual_seed(0)
    results = run(top_elements if op.name == "topk" else op.op, samples)
    return tree_leaves(results), gradients(results, samples)


def without_dynamo(dynamic, function, samples):
    """Hands the backend a graph of one call, which takes half the time of `torch.compile`."""
    leaves, structure = tree_flatten(samples)
    tensors = [x for x in leaves if is_tensor(x)]

    def call(*given):
        supply = iter(given)
        filled = [next(supply) if is_tensor(x) else x for x in leaves]
        return tree_leaves(apply(function, tree_unflatten(filled, structure)))

    graph = torch.fx.Graph()
    inputs = tuple(graph.placeholder(f"x{i}") for i in range(len(tensors)))
    graph.output(graph.call_function(call, inputs))
    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
    fakes = [mode.from_tensor(x, static_shapes=not dynamic) for x in tensors]
    with tracing(TracingContext(mode)):
        run = xrt.torch.backend(torch.fx.GraphModule({}, graph), fakes)
    return run(*tensors)


def with_dynamo(backend, dynamic):
    torch.compiler.reset()
    return torch.compile(apply, backend=backend, fullgraph=True, dynamic=dynamic)


def trace_alone(module, inputs):
    """A backend with XRT's decompositions, whose ops PyTorch then runs."""
    compile = aot_autograd(fw_compiler=lambda graph, _: graph, decompositions=decompositions())
    return compile(module, inputs)


# Judging


def summary(error):
    return " ".join(f"{type(error).__name__}: {error}".split())[:240]


def assert_close(op, ours, theirs):
    if UNDEFINED.fullmatch(op.name):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    elif theirs is None or isinstance(theirs, torch.dtype | str):
        assert ours == theirs
    else:
        tolerance = TOLERANCES.get(getattr(theirs, "dtype", None), 1e-4)
        if is_tensor(theirs) and not (theirs.is_floating_point() or theirs.is_complex()):
            tolerance = 0
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)


def compare(op, ours, theirs):
    try:
        for a, b in zip(itertools.chain(*ours), itertools.chain(*theirs), strict=True):
            assert_close(op, a, b)
    except AssertionError as error:
        return WRONG, summary(error)
    for a, b in zip(ours[0], theirs[0], strict=True):
        if is_tensor(b) and b.layout == torch.strided and b.numel():
            steps = zip(a.shape, a.stride(), b.stride(), strict=True)
            if any(size > 1 and x != y for size, x, y in steps):
                return STRIDES, f"{a.stride()} for {b.stride()}"
    return RUNS, ""


def attempt(run, op, samples):
    """All the samples in one graph, which is several times quicker than one each."""
    expected = seeded(apply, op, samples)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", xrt.torch.FallbackWarning)
            outcome = compare(op, seeded(run, op, samples), expected)
    except Exception as error:
        return FAILS, summary(error)
    lacking = [str(w.message) for w in caught if w.category is xrt.torch.FallbackWarning]
    return (LACKING, lacking[0]) if lacking and outcome[0] != WRONG else outcome


def judge_batch(op, samples, dynamic):
    """What goes badly is tried as a user would run it, and then without XRT, to lay the blame."""
    outcome, detail = attempt(partial(without_dynamo, dynamic), op, samples)
    if outcome not in (WRONG, FAILS):
        return outcome, detail
    outcome, detail = attempt(with_dynamo("xrt", dynamic), op, samples)
    if outcome in (WRONG, FAILS):
        backend = trace_alone if outcome == WRONG else "aot_eager"
        alone, its_detail = attempt(with_dynamo(backend, dynamic), op, samples)
        if alone == outcome:
            return (REWRITTEN if outcome == WRONG else UNTRACED), its_detail
    return outcome, detail


def judge(op, samples, dynamic):
    batches = (samples[i : i + SAMPLES_A_GRAPH] for i in range(0, len(samples), SAMPLES_A_GRAPH))
    outcomes = [judge_batch(op, batch, dynamic) for batch in batches]
    return min(outcomes, key=lambda outcome: OUTCOMES.index(outcome[0]))


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default=".*", help="which ops, as a regex")
    add("--start", default="", help="begin at the first op whose name has this")
    add("--samples", type=int, default=3, help="for each type; 0 is all")
    add("--offset", type=int, default=0, help="picks other samples")
    add("--types", nargs="+", type=partial(getattr, torch), default=[torch.float32, torch.int64])
    add("--dynamic", action="store_true", help="compile with symbolic sizes")
    add("--gradients", action="store_true", help="compare the backward pass too")
    add("--edges", action="store_true", help="mix in NaNs and infinities; sums will differ")
    add("--transposed", action="store_true", help="give the tensors other strides")
    add("--device", default="cpu")
    add("--verbose", action="store_true", help="print the ops that run, too")
    return parser.parse_args()


def main():
    options = read_options()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # the samples are tiny, and idle threads spin
    logging.disable(logging.CRITICAL)
    operators.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)  # not traceable
    counts, tried = Counter(), 0
    for op in itertools.dropwhile(lambda op: options.start not in op.full_name, operators.op_db):
        samples = choose_samples(op, options) if re.fullmatch(options.pattern, op.full_name) else []
        if samples:
            kind = "core" if is_core(op, samples) else "other"
            outcome, detail = judge(op, samples, options.dynamic)
            counts[kind, outcome] += 1
            tried += len(samples)
            if outcome != RUNS or options.verbose:
                print(f"{op.full_name} | {kind} | {outcome} | {detail}", flush=True)
    print(f"\n{tried} samples\n\n| Outcome | All Core ATen | Others |\n|---|--:|--:|")
    for outcome in reversed(OUTCOMES):
        print(f"| {outcome} | {counts['core', outcome]} | {counts['other', outcome]} |")
    faults = sum(n for (_, outcome), n in counts.items() if outcome in (WRONG, FAILS, REWRITTEN))
    core = sum(n for (kind, _), n in counts.items() if kind == "core")
    return faults > 0 or counts["core", RUNS] + counts["core", STRIDES] < 0.9 * core


if __name__ == "__main__":
    sys.exit(main())
