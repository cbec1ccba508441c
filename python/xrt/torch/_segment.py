"""One of XRT's turns in a graph: a program, and its executables."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Node

from .. import _api, _core
from .._errors import OutOfRangeError, UnsupportedError
from ._layout import passing_order
from ._nodes import example, is_number, views_down_to
from ._partition import Partition, Turn
from ._program import Program
from ._tensor import FAILURE


@dataclass(frozen=True)
class Segment:
    """The program's arguments are the weights, the inputs and then the numbers."""

    code: bytes
    device: torch.device
    weights: list[Node]
    inputs: list[Node]
    numbers: list[sympy.Basic]
    results: list[Node]


def lower_turn(
    turn: Turn, parts: Partition, frozen: Container[Node], ranges: Mapping[Any, Any]
) -> Segment:
    own = set(turn.nodes)
    steps: dict[Node, None] = {}  # the turn's nodes, each after the views that it reads
    bases: dict[Node, None] = {}
    for node in turn.nodes:
        for operand in node.all_input_nodes:
            base, *views = views_down_to(operand, parts.views)
            if base not in own and not is_number(base):
                bases[base] = None
            steps.update(dict.fromkeys(views))
        steps[node] = None
    weights = [node for node in bases if node in frozen]
    inputs = [node for node in bases if node not in frozen]
    results = [
        node
        for node in turn.nodes
        if isinstance(example(node), torch.Tensor) and parts.is_read_outside(node, own)
    ]
    program = Program("torch.compile", turn.device, ranges, may_ask=True)
    program.declare(weights + inputs)
    for node in steps:
        program.lower(node)
    code = program.finish([program.value(x).permute(passing_order(example(x))) for x in results])
    return Segment(code, turn.device, weights, inputs, program.numbers.asked, results)


class _Bound:
    """An executable, and what tells whether the weights in it have been written to since."""

    def __init__(
        self,
        executable: _core.Executable,
        weights: Mapping[int, torch.Tensor],
        forget: Callable[[Any], Any],
    ) -> None:
        self.executable = executable
        self._watchers = [weakref.ref(x, forget) for x in weights.values()]
        self._versions = {i: x._version for i, x in weights.items() if not x.is_inference()}
        self._buffers = [i for i in self._versions if not _is_parameter(weights[i])]

    def take_writes(self, weights: Sequence[torch.Tensor]) -> list[int]:
        """The weights that were written to since it last told, if a buffer is among them."""
        versions = self._versions
        if all(weights[i]._version == versions[i] for i in self._buffers):
            return []
        self._versions = {i: weights[i]._version for i in versions}
        return [i for i in versions if versions[i] != self._versions[i]]


class Runner:
    """Calls a segment. It compiles at the first call, and again for another number of threads,
    another CUDA stream, or other frozen weights: PyTorch gives all the instances of a module one
    graph."""

    def __init__(self, segment: Segment, exact: bool) -> None:
        self._code, self._exact = segment.code, exact
        self._gpu = segment.device.index if segment.device.type == "cuda" else None
        self._orders = [passing_order(example(node)) for node in segment.weights]
        self._executables: dict[tuple[int, ...], _Bound] = {}
        self._last: list[weakref.ref[torch.Tensor]] = []
        self._thawed: list[int] = []  # the weights that are passed after all

    def __call__(
        self,
        weights: tuple[torch.Tensor, ...],
        arguments: tuple[Any, ...],
        results: tuple[Any, ...],
    ) -> list[_core.Buffer]:
        """Writes into `results`, and returns a buffer for each that is None."""
        place = torch.get_num_threads() if self._gpu is None else _current_stream(self._gpu)
        found = self._executables.get(self._key(place, weights))
        if found and weights and self._thaw_state(weights, found.take_writes(weights)):
            found = None
        executable = found.executable if found else self._compile(place, weights)
        if self._thawed:
            arguments = (*(weights[i].permute(self._orders[i]) for i in self._thawed), *arguments)
        try:
            return _core.call_into(executable, arguments, results)
        except OutOfRangeError as error:
            _, is_other, message = str(error).partition(FAILURE)
            if is_other:
                raise RuntimeError(message) from None
            raise

    def _key(self, place: int, weights: tuple[torch.Tensor, ...]) -> tuple[int, ...]:
        key = [*map(id, weights), place]
        for i in self._thawed:
            key[i] = 0
        return tuple(key)

    def _compile(self, place: int, weights: tuple[torch.Tensor, ...]) -> _core.Executable:
        self._thaw_state(weights, [i for i, x in enumerate(self._last) if x() is not weights[i]])
        kept = [i for i in range(len(weights)) if i not in self._thawed]
        bound = {i: plain(weights[i]).permute(self._orders[i]) for i in kept}
        if self._gpu is None:
            executable = _api.compile(self._code, "cpu", bound, place, exact=self._exact)
        else:
            device = _api.GpuOnStream(f"cuda:{self._gpu}")
            device.stream, tf32 = place, torch.backends.cuda.matmul.fp32_precision == "tf32"
            torch.cuda.synchronize(self._gpu)  # the weights are read by way of the default stream
            executable = _api.compile(self._code, device, bound, exact=self._exact, allow_tf32=tf32)
        key, executables = self._key(place, weights), self._executables
        frozen = {i: weights[i] for i in kept}
        executables[key] = _Bound(executable, frozen, lambda _: executables.pop(key, None))
        self._last = [weakref.ref(weight) for weight in weights]
        return executable

    def _thaw_state(self, weights: tuple[torch.Tensor, ...], changed: list[int]) -> bool:
        """A buffer that is replaced or written to while the parameters stay is the module's state,
        which another of its graphs may keep. Returns whether it found any."""
        if not changed or any(_is_parameter(weights[i]) for i in changed):
            return False
        self._thawed = sorted({*self._thawed, *changed})
        self._executables.clear()
        return True


def _current_stream(gpu: int) -> int:
    stream: int = torch._C._cuda_getCurrentRawStream(gpu)
    if stream and torch.cuda.is_current_stream_capturing():  # the default stream never is
        raise UnsupportedError("a CUDA graph cannot capture a call of XRT, which makes its own")
    return stream


def _is_parameter(x: torch.Tensor) -> bool:
    return isinstance(x, torch.nn.Parameter)


def plain(x: torch.Tensor) -> torch.Tensor:
    """A tensor that DLPack takes."""
    return x.detach().resolve_conj().resolve_neg()
