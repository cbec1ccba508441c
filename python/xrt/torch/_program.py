"""From nodes of PyTorch's graph to one program of XRT's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from .._errors import Error, UnsupportedError
from .._graph import Text
from ._layout import passing_order
from ._nodes import example, is_item, is_number, leaves, name_of, tensors
from ._numbers import Numbers
from ._ops import LOWERINGS, TAKES_COMPLEX, Call
from ._sizes import SYMBOLIC, expression_of
from ._tensor import TYPE_NAMES, Builder, Shape, Tensor, inverse


class Lacking(UnsupportedError):
    """XRT cannot run a node."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(f"XRT cannot run {name_of(node)}: {reason}")
        self.node = node


def why_lacking(node: Node) -> str | None:
    """What shows without an attempt to lower the node."""
    if node.target not in LOWERINGS:
        return "it has no lowering"
    if node.kwargs.get("pin_memory"):
        return "it pins memory"
    for x in (x for each in (node, *node.all_input_nodes) for x in tensors(each)):
        if x.dtype not in TYPE_NAMES or (x.dtype.is_complex and node.target not in TAKES_COMPLEX):
            return f"it works on {x.dtype}"
        if x.layout != torch.strided or x.is_nested:
            return f"it works on the layout {x.layout}"
        if x.device.type not in ("cpu", "cuda"):
            return f"it works on the device {x.device}"
    return None


class Program:
    """Declare the inputs, lower the nodes in order, and finish."""

    def __init__(
        self,
        name: str,
        device: torch.device,
        ranges: Mapping[Any, Any],
        names: Mapping[Any, str] | None = None,
        *,
        may_ask: bool,
    ) -> None:
        self.builder = Builder(name, device)
        self.numbers = Numbers(self.builder, ranges, names or {}, may_ask)
        self._values: dict[Node, Any] = {}

    def declare(self, inputs: Sequence[Node], *, row_major: bool = False) -> None:
        """Each is passed with its axes in `passing_order`, or else `row_major`."""
        for i, node in enumerate(inputs):
            x = example(node)
            if is_number(node):
                self.numbers.take(expression_of(x))
                continue
            order = list(range(x.ndim)) if row_major else passing_order(x)
            shape = [self.numbers.declare(x.shape[k], f"arg{i}_dim{k}") for k in order]
            parameter = self.builder.op("parameter", dtype=x.dtype, shape=shape)
            self._values[node] = parameter.permute(inverse(order))
        for node in filter(tensors, inputs):
            self._values[node] = self._relabel(
                self._values[node], self.numbers.shape(example(node))
            )

    def lower(self, node: Node) -> None:
        self.builder.label = Text(name_of(node))
        try:
            self._values[node] = self._item(node) if is_item(node) else self._apply(node)
        except Error as error:
            raise Lacking(node.args[0] if is_item(node) else node, str(error)) from error

    def value(self, node: Node) -> Tensor:
        found: Tensor = self._values[node]
        return found

    def finish(self, results: Sequence[Tensor]) -> bytes:
        return self.builder.graph.finish([x.node for x in results])

    def _item(self, node: Node) -> Any:
        item = self._values[node.args[0]][node.args[1]]
        if item is None and node.users and tensors(node):
            raise UnsupportedError(f"its result {node.args[1]} is used")
        return item

    def _apply(self, node: Node) -> Any:
        expected = leaves(example(node))
        if node.meta.get("unbacked_bindings") and not self._knows_shape(example(node)):
            return self._learn_sizes(example(node), self._run(node, []))
        shapes = [self.numbers.shape(x) if isinstance(x, torch.Tensor) else [] for x in expected]
        if shapes and all(0 in shape for shape in shapes):
            results = [self.builder.tensor(0, x.dtype) for x in expected]
        else:
            results = leaves(self._run(node, shapes))
        conformed = [
            self._conform(y, x.dtype, shape) if y and isinstance(x, torch.Tensor) else None
            for y, x, shape in zip(results, expected, shapes, strict=True)
        ]
        return conformed if isinstance(example(node), list | tuple) else conformed[0]

    def _knows_shape(self, x: Any) -> bool:
        is_tensor = isinstance(x, torch.Tensor)
        return is_tensor and all(self.numbers.is_known(expression_of(size)) for size in x.shape)

    def _run(self, node: Node, shapes: list[list[Any]]) -> Any:
        schema = node.target._schema.arguments
        given = [
            node.args[i] if i < len(node.args) else node.kwargs.get(a.name, a.default_value)
            for i, a in enumerate(schema)
        ]
        call = Call(
            builder=self.builder,
            names=[a.name for a in schema],
            examples=[example(x) if isinstance(x, Node) else x for x in given],
            dtype=next((x.dtype for x in tensors(node)), None),
            shapes=shapes,
            size=self.numbers.size,
        )
        kinds = (str(a.type) for a in schema)
        return LOWERINGS[node.target](call, *map(self._argument, given, kinds))

    def _argument(self, given: Any, kind: str) -> Any:
        """`kind` is its type in the schema."""
        if isinstance(given, list | tuple):
            return [self._argument(item, kind) for item in given]
        if isinstance(given, Node) and not is_number(given):
            return self._values[given]
        value = example(given) if isinstance(given, Node) else given
        if isinstance(value, SYMBOLIC):
            return self.numbers.size(value) if "int" in kind else self.numbers.scalar(value)
        return self.builder.exactly(value) if kind == "Tensor" and value is not None else value

    def _learn_sizes(self, expected: Any, result: Tensor) -> Tensor:
        """For an op that finds a number, or a size, in its data."""
        if not isinstance(expected, torch.Tensor):
            self.numbers.define(expression_of(expected), result)
            return result
        for size, found in zip(expected.shape, result.shape, strict=True):
            if not self.numbers.is_known(expression_of(size)):
                self.numbers.define(expression_of(size), found)
        return result.to(expected.dtype)

    def _conform(self, x: Tensor, dtype: torch.dtype, shape: Shape) -> Tensor:
        x = x.to(dtype)
        if 0 in shape:
            return self.builder.full(shape, 0, dtype)
        if x.rank == len(shape):
            return self._relabel(x, shape)
        if x.rank == 0:
            return x.expand(shape)
        return x.reshape(shape)

    def _relabel(self, x: Tensor, shape: Shape) -> Tensor:
        """XRT and PyTorch may have two formulas for one size. The program goes by PyTorch's."""
        others = [(a, b) for a, b in zip(x.shape, shape, strict=True) if a != b]
        for size, expected in others:
            self.builder.ops("require", size=size, equals=expected)
        return x.corner(shape)
