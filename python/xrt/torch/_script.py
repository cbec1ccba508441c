"""Writes the Python function that takes a graph's turns. Its lines are all that a call costs."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Container, Iterable
from typing import Any

import sympy
import torch
from torch._functorch._aot_autograd.descriptors import TangentAOTInput
from torch.fx import GraphModule, Node
from torch.utils._sympy.printers import PythonPrinter

from ._layout import passing_order, result_strides
from ._nodes import example, is_number, numbers_in, tensors, views_down_to
from ._segment import Runner, Segment
from ._sizes import expression_of
from ._tensor import inverse

_VARIABLE = re.compile(r"\bv\d+\b")


class Script:
    """Values are v0, v1, ..., numbers n0, n1, ..., and all else comes by name, as c0, c1, ..."""

    def __init__(self, module: GraphModule, views: Container[Node]) -> None:
        self._views = views
        self._lines: list[str] = []
        self._globals: dict[str, Any] = {"math": math, "torch": torch, "empty": torch.empty_strided}
        self._names: dict[Node, str] = {}
        self._numbers: dict[sympy.Basic, sympy.Symbol] = {}
        inputs = module.graph.find_nodes(op="placeholder")
        self._lines += [f"{_tuple(map(self._new_name, inputs))} = inputs", "inputs.clear()"]
        for node in inputs:
            if isinstance(node.meta.get("desc"), TangentAOTInput) and tensors(node):
                self._lines.append(
                    f"{self._names[node]} = {self._constant(_stored)}({self._names[node]})"
                )
            self._read_numbers(node)
        for node in module.graph.find_nodes(op="get_attr"):
            self._names[node] = self._constant(operator.attrgetter(node.target)(module))

    def run_in_pytorch(self, node: Node) -> None:
        arguments = [*map(self._spell, node.args)]
        if node.kwargs:
            arguments.append(f"**{self._spell(node.kwargs)}")
        self._assign(node, f"{self._constant(node.target)}({', '.join(arguments)})")

    def run_in_xrt(self, segment: Segment, exact: bool) -> None:
        early = [node for node in segment.results if self._knows_shape(example(node))]
        late = [node for node in segment.results if node not in early]
        for node in early:
            x = example(node)
            layout = f"{self._spell_sizes(x.shape)}, {self._spell_sizes(result_strides(x))}"
            kind = f"dtype={self._constant(x.dtype)}, device={self._constant(x.device)}"
            self._assign(node, f"empty({layout}, {kind})")
        weights = _tuple(map(self._spell, segment.weights))
        arguments = _tuple(
            [*map(self._passed, segment.inputs), *map(self._number, segment.numbers)]
        )
        results = _tuple("None" if node in late else self._passed(node) for node in segment.results)
        runner = self._constant(Runner(segment, exact))
        self._lines.append(f"late = {runner}({weights}, {arguments}, {results})")
        for i, node in enumerate(late):
            order = inverse(passing_order(example(node)))
            self._assign(node, f"torch.from_dlpack(late[{i}]).permute({order}).clone()")

    def finish(self, results: Any) -> Callable[[list[Any]], Any]:
        self._lines.append(f"return {self._spell(results)}")
        source = "def run(inputs):\n" + "".join(f"    {line}\n" for line in self._with_deletions())
        exec(compile(source, "<xrt>", "exec"), self._globals)
        run: Callable[[list[Any]], Any] = self._globals["run"]
        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def _with_deletions(self) -> Iterable[str]:
        """Frees each tensor after its last use."""
        last = {name: i for i, line in enumerate(self._lines) for name in _VARIABLE.findall(line)}
        for i, line in enumerate(self._lines):
            yield line
            done = sorted({name for name in _VARIABLE.findall(line) if last[name] == i})
            if done and i + 1 < len(self._lines):
                yield f"del {', '.join(done)}"

    # Values

    def _new_name(self, node: Node) -> str:
        return self._names.setdefault(node, f"v{len(self._names)}")

    def _assign(self, node: Node, text: str) -> None:
        self._lines.append(f"{self._new_name(node)} = {text}")
        self._read_numbers(node)

    def _constant(self, value: Any) -> str:
        name = f"c{len(self._globals)}"
        self._globals[name] = value
        return name

    def _spell(self, value: Any) -> str:
        if isinstance(value, Node):
            return self._value_of(value)
        if isinstance(value, list):
            return f"[{', '.join(map(self._spell, value))}]"
        if isinstance(value, tuple):
            return _tuple(map(self._spell, value))
        if isinstance(value, dict):
            items = (f"{self._constant(key)}: {self._spell(item)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
        return self._constant(value)

    def _value_of(self, node: Node) -> str:
        if node not in self._names and is_number(node):
            number = self._number(expression_of(example(node)))
            return f"float({number})" if isinstance(example(node), torch.SymFloat) else number
        for view in views_down_to(node, self._views):
            if view not in self._names:
                self.run_in_pytorch(view)
        return self._names[node]

    def _passed(self, node: Node) -> str:
        x, text = example(node), self._value_of(node)
        if x.is_complex() or x.is_neg():  # tracing does not always predict a conjugated view
            text += ".resolve_conj().resolve_neg()"
        order = passing_order(x)
        return text if order == sorted(order) else f"{text}.permute({order})"

    # Numbers

    def _read_numbers(self, node: Node) -> None:
        for e, path in numbers_in(example(node)):
            if not self._knows(e):
                self._numbers[e] = sympy.Symbol(f"n{len(self._numbers)}", **e.assumptions0)
                self._lines.append(f"{self._numbers[e]} = {self._names[node]}{path}")

    def _knows(self, e: sympy.Basic) -> bool:
        return e in self._numbers or all(symbol in self._numbers for symbol in e.free_symbols)

    def _knows_shape(self, x: torch.Tensor) -> bool:
        return all(self._knows(expression_of(size)) for size in x.shape)

    def _number(self, e: sympy.Basic) -> str:
        return str(e) if e.is_Integer else str(PythonPrinter().doprint(e.xreplace(self._numbers)))

    def _spell_sizes(self, sizes: Iterable[Any]) -> str:
        return _tuple(self._number(expression_of(size)) for size in sizes)


def _stored(gradient: torch.Tensor) -> torch.Tensor:
    """No guard sees the gradients that come to a backward graph. One may be a negated or conjugated
    view, or zeros that have no memory."""
    is_lazy = gradient.is_neg() or gradient.is_conj() or gradient._is_zerotensor()
    return torch.empty_like(gradient).copy_(gradient) if is_lazy else gradient


def _tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"
