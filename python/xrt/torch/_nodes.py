"""Questions about the nodes of PyTorch's graphs."""

from __future__ import annotations

import operator
from collections.abc import Container, Iterator
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node

from ._sizes import SYMBOLIC, expression_of

aten = torch.ops.aten


def example(node: Node) -> Any:
    """The fake tensor, the number or the list of them that stands for the node's value."""
    return node.meta.get("val")


def leaves(value: Any) -> list[Any]:
    return [*value] if isinstance(value, list | tuple) else [value]


def tensors(node: Node) -> list[torch.Tensor]:
    return [x for x in leaves(example(node)) if isinstance(x, torch.Tensor)]


def is_number(node: Node) -> bool:
    return isinstance(example(node), (*SYMBOLIC, int, float))


def is_item(node: Node) -> bool:
    return node.target is operator.getitem


def is_view(node: Node) -> bool:
    """Whether it shares the memory of its first argument, which is its only tensor."""
    op = node.args[0].target if is_item(node) else node.target
    shares = getattr(op, "is_view", False) or op is aten._unsafe_view.default
    return shares and sum(bool(tensors(x)) for x in node.all_input_nodes) == 1


def views_down_to(node: Node, views: Container[Node]) -> list[Node]:
    """The chain of `views` that ends at `node`. It starts with their base, which is not one."""
    chain = [node]
    while chain[-1] in views:
        chain.append(chain[-1].args[0])
    return chain[::-1]


def numbers_in(value: Any) -> Iterator[tuple[sympy.Basic, str]]:
    """The symbolic numbers that a value reveals, each with the Python that reads it off."""
    if isinstance(value, SYMBOLIC):
        yield expression_of(value), ""
    elif isinstance(value, list | tuple):
        for i, item in enumerate(value):
            yield from ((e, f"[{i}]{path}") for e, path in numbers_in(item))
    elif isinstance(value, torch.Tensor):
        found = [(size, f".size({k})") for k, size in enumerate(value.shape)]
        if value.layout == torch.strided:
            found += [(stride, f".stride({k})") for k, stride in enumerate(value.stride())]
            found.append((value.storage_offset(), ".storage_offset()"))
        yield from ((expression_of(n), path) for n, path in found if isinstance(n, SYMBOLIC))


def sources(graph: Graph) -> list[tuple[Node, Any]]:
    """The inputs of one of Dynamo's graphs, each with where in the program it comes from."""
    return [(x, getattr(x, "_dynamo_source", None)) for x in graph.find_nodes(op="placeholder")]


def name_of(node: Node) -> str:
    """The op's name, such as "aten.sort.stable"."""
    op = node.args[0].target if is_item(node) else node.target
    if isinstance(op, torch._ops.OpOverload):
        return str(op)
    return str(getattr(op, "__name__", op))
