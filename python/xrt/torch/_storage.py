"""`as_strided` and its kin address a tensor's storage, and so see more than its elements."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import TensorProperty, TensorPropertySource
from torch.fx import Graph, Node

from ._layout import storage_order
from ._nodes import aten, example, is_view, sources

# The position of each one's argument `storage_offset`.
_OFFSETS = {
    aten.as_strided.default: 3,
    aten.as_strided_copy.default: 3,
    aten.as_strided_scatter.default: 4,
}

# Their result lies in a copy of all the storage of their first argument.
_COPY_STORAGE = {
    aten.as_strided_scatter.default,
    aten.copy.default,
    aten.diagonal_scatter.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
}


def _history(node: Node) -> Iterator[Node]:
    """The nodes through which its operand's storage came, back to the one that made it."""
    while True:
        node = node.args[0]
        yield node
        if node.op != "call_function" or not (is_view(node) or node.target in _COPY_STORAGE):
            return


def needing_whole_storages(graph: Graph) -> Iterator[Node]:
    """XRT copies only a tensor's elements. These ops copy the storage around them, or read that."""
    for reader in (node for node in graph.nodes if node.target in _OFFSETS):
        copies = [node for node in _history(reader) if node.target in _COPY_STORAGE]
        if any(storage_order(example(node.args[0])) is None for node in copies):
            yield from (*copies, reader)


def depends_on_offsets(graph: Graph) -> bool:
    """Whether the graph holds only for inputs that start where the examples do in their storage."""
    return any(
        offset is not None and any(x.op == "placeholder" for x in _history(node))
        for node in graph.nodes
        if node.target in _OFFSETS
        for offset in node.args[_OFFSETS[node.target] :] or node.kwargs.values()
    )


def guard_offsets(graph: Graph) -> None:
    """Has Dynamo trace its graph again if an input starts elsewhere, as by itself it would not."""
    for node, source in sources(graph):
        x = node.meta.get("example_value")
        is_dense = isinstance(x, torch.Tensor) and x.layout == torch.strided
        if source and is_dense and isinstance(x.storage_offset(), int):
            offset = TensorPropertySource(source, TensorProperty.STORAGE_OFFSET)
            install_guard(offset.make_guard(GuardBuilder.EQUALS_MATCH))
