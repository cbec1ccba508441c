"""Divides a graph between XRT and PyTorch, in as few turns as will do.

Views and numbers belong to neither: they cost nothing, so whoever needs one makes it again. A view
that the graph returns is thus PyTorch's own, with the strides and the aliasing of eager mode.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field

import torch
from torch.fx import Graph, Node

from ._nodes import aten, example, is_item, is_number, is_view, name_of, numbers_in, tensors
from ._sizes import expression_of

CHECKS = (
    aten._assert_scalar.default,
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
)


@dataclass
class Turn:
    device: torch.device | None  # on which XRT runs the nodes; None if PyTorch does
    nodes: list[Node] = field(default_factory=list)


@dataclass
class Partition:
    turns: list[Turn]
    views: set[Node]
    numbers: set[Node]  # those that follow from the graph's inputs

    def is_read_outside(self, node: Node, turn: Container[Node]) -> bool:
        readers = list(node.users)
        while readers:
            reader = readers.pop()
            if reader in self.views:
                readers += reader.users
            elif reader not in turn and reader not in self.numbers:
                return True
        return False


def _draws_random_numbers(node: Node) -> bool:
    """A checkpoint wraps such an op, so as to draw the same numbers twice."""
    is_seeded = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return (is_seeded and "attention" not in name_of(node)) or name_of(node).endswith("rng_state")


def _writes(node: Node) -> bool:
    """Only a backward graph changes its inputs itself."""
    return node.target is aten.copy_.default


def is_pytorchs_job(node: Node) -> bool:
    """Whether the node is left to PyTorch by design, and not for want of a lowering: it works on
    Python's numbers, changes an input, moves data off a GPU, or draws from PyTorch's generator."""
    if node.target in CHECKS or is_number(node) or _writes(node) or _draws_random_numbers(node):
        return True
    devices = {x.device for each in (node, *node.all_input_nodes) for x in tensors(each)}
    return bool(devices - {torch.device("cpu"), _device_of(node)})


def _device_of(node: Node) -> torch.device | None:
    return next((x.device for each in (node, *node.all_input_nodes) for x in tensors(each)), None)


def partition(graph: Graph, lacking: Container[Node]) -> Partition:
    inputs = graph.find_nodes(op="placeholder")
    given = {e for node in inputs for e, _ in numbers_in(example(node))}
    result = Partition([], set(), set())
    ready: dict[Node, int] = {}  # the first turn that can use a node
    last_of_pytorch = 0
    for node in graph.nodes:
        ready[node] = max((ready[x] for x in node.all_input_nodes), default=0)
        if node.op != "call_function":
            continue
        if is_number(node) and expression_of(example(node)).free_symbols <= given:
            ready[node] = 0
            result.numbers.add(node)
        elif is_view(node) and (node.args[0] if is_item(node) else node) not in lacking:
            result.views.add(node)
        elif is_item(node) and node.args[0].op == "call_function":
            result.turns[ready[node]].nodes.append(node)
        elif node in lacking or is_pytorchs_job(node):  # these keep their order, for their effects
            first = (
                max(len(result.turns) - 1, 0)
                if _writes(node)
                else max(ready[node], last_of_pytorch)
            )
            ready[node] = last_of_pytorch = _join(result.turns, first, None, node)
        else:
            ready[node] = _join(result.turns, ready[node], _device_of(node), node)
    return result


def _join(turns: list[Turn], first: int, device: torch.device | None, node: Node) -> int:
    index = next((i for i in range(first, len(turns)) if turns[i].device == device), len(turns))
    if index == len(turns):
        turns.append(Turn(device))
    turns[index].nodes.append(node)
    return index
