"""The backend of `torch.compile`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import is_from_unspecialized_param_buffer_source
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput, PlainAOTInput
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import CompileContext, detect_fake_mode
from torch.fx import GraphModule, Node

from .._errors import ArgumentError, UnsupportedError
from ._decompose import decompositions
from ._nodes import aten, example, is_item, is_view, name_of, sources, tensors
from ._partition import Partition, is_pytorchs_job, partition
from ._program import Lacking, why_lacking
from ._script import Script
from ._segment import Segment, lower_turn
from ._storage import depends_on_offsets, guard_offsets, needing_whole_storages


class FallbackWarning(UserWarning):
    """An op runs in PyTorch, because XRT lacks it."""

    __module__ = "xrt.torch"


@dataclass(frozen=True)
class _Options:
    strict: bool = False
    freeze: bool = False
    exact: bool = False

    @staticmethod
    def read(given: Mapping[str, Any]) -> _Options:
        names = [field.name for field in fields(_Options)]
        for name, value in given.items():
            if name not in names:
                raise ArgumentError(f"expected an option among {', '.join(names)}, got {name!r}")
            if not isinstance(value, int):
                raise ArgumentError(f"{name}: expected True or False, got {value!r}")
        return _Options(**given)


@dataclass
class _Compiler:
    """Compiles the graphs of ATen ops that come of one of Dynamo's."""

    options: _Options
    weights: set[int]  # positions among the inputs of Dynamo's graph
    warned: set[str]
    depends_on_offsets: bool = False

    def for_inference(self, module: GraphModule, _: Any) -> Callable[..., Any]:
        outputs = module.graph.output_node().meta.get("desc", ())
        changed = [x.mutated_input for x in outputs if isinstance(x, InputMutationAOTOutput)]
        frozen = {PlainAOTInput(i) for i in self.weights}.difference(changed)
        inputs = module.graph.find_nodes(op="placeholder")
        return self._compile(module, {node for node in inputs if node.meta.get("desc") in frozen})

    def for_training(self, module: GraphModule, _: Any) -> Callable[..., Any]:
        return self._compile(module, set())

    def _compile(self, module: GraphModule, frozen: set[Node]) -> Callable[..., Any]:
        _specialise_groups(module)
        self.depends_on_offsets |= depends_on_offsets(module.graph)
        parts, segments = self._divide(module, frozen | {*module.graph.find_nodes(op="get_attr")})
        script = Script(module, parts.views)
        for turn, segment in zip(parts.turns, segments, strict=True):
            if segment:
                script.run_in_xrt(segment, self.options.exact)
            else:
                for node in turn.nodes:
                    script.run_in_pytorch(node)
        return script.finish(module.graph.output_node().args[0])

    def _divide(
        self, module: GraphModule, frozen: set[Node]
    ) -> tuple[Partition, list[Segment | None]]:
        """Some nodes prove to be lacking only when they are lowered. Then it starts again."""
        lacking: set[Node] = set()
        for node in module.graph.nodes:
            is_op = node.op == "call_function" and not is_item(node) and not is_pytorchs_job(node)
            if is_op and (reason := why_lacking(node)):
                self._give_up(Lacking(node, reason), lacking)
        for node in needing_whole_storages(module.graph):
            self._give_up(Lacking(node, "as_strided reads the storage around its operand"), lacking)
        ranges = _ranges(module)
        while True:
            parts = partition(module.graph, lacking)
            try:
                return parts, [
                    t.device and lower_turn(t, parts, frozen, ranges) for t in parts.turns
                ]
            except Lacking as error:
                self._give_up(error, lacking)

    def _give_up(self, error: Lacking, lacking: set[Node]) -> None:
        lacking.add(error.node)
        if is_view(error.node):  # it computes nothing
            return
        if self.options.strict:
            raise UnsupportedError(*error.args) from error
        if name_of(error.node) not in self.warned:
            self.warned.add(name_of(error.node))
            warnings.warn(f"{error}. PyTorch runs it instead.", FallbackWarning, stacklevel=1)


def _specialise_groups(module: GraphModule) -> None:
    """XRT needs a convolution's number of groups at compile time. To ask for it adds a guard."""
    for node in module.graph.find_nodes(op="call_function", target=aten.convolution.default):
        if isinstance(node.args[-1], Node):
            int(example(node.args[-1]))


def _ranges(module: GraphModule) -> Mapping[Any, Any]:
    """The values that PyTorch's guards leave each symbol."""
    mode = detect_fake_mode([x for node in module.graph.nodes for x in tensors(node)][:1])
    return mode.shape_env.var_to_range if mode and mode.shape_env else {}


def _weights(module: GraphModule, inputs: Sequence[Any]) -> set[int]:
    """The positions of the parameters and the buffers."""
    return {
        i
        for i, (x, (_, source)) in enumerate(zip(inputs, sources(module.graph), strict=True))
        if isinstance(x, torch.Tensor) and is_from_unspecialized_param_buffer_source(source)
    }


class _Backend:
    """What `torch.compile(model, backend="xrt")` finds through the package's entry point."""

    __name__ = "xrt"

    def __init__(self) -> None:
        self._warned: dict[Any, set[str]] = {}  # for each function, however often it is recompiled

    def __call__(
        self,
        module: GraphModule,
        inputs: Sequence[Any],
        options: Mapping[str, Any] | None = None,
        mode: str | None = None,
    ) -> Callable[..., Any]:
        """Inductor's modes trade compile time for speed. Here they all mean the same."""
        chosen = _Options.read(options or {})
        frame = getattr(CompileContext.current_compile_id(), "frame_id", None)
        weights = _weights(module, inputs) if chosen.freeze else set()
        compiler = _Compiler(chosen, weights, self._warned.setdefault(frame, set()))
        run: Callable[..., Any] = aot_autograd(
            inference_compiler=compiler.for_inference,
            fw_compiler=compiler.for_training,
            bw_compiler=compiler.for_training,
            partition_fn=min_cut_rematerialization_partition,
            decompositions=decompositions(),
        )(module, inputs)
        if compiler.depends_on_offsets:
            guard_offsets(module.graph)
        return run

    def reset(self) -> None:
        """`torch.compiler.reset` calls this."""
        self._warned.clear()


backend = _Backend()
