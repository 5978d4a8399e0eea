"""Removes the repeated work from a clip network that runs at every frame."""

import math

import numpy as np

from kshw.importers.network import Convolution, Network, Pooling, References, Window


def convert_to_streaming(network: Network) -> None:
    """Compute only the newest row of each node whose older rows repeat earlier inferences.

    Those rows become references with negative indices. The logits are unchanged once the first
    full window of frames has arrived.
    """
    row_sizes = np.zeros(len(network.nodes), int)
    offsets = np.zeros(len(network.nodes), int)

    def is_sliding(references: References) -> bool:
        sizes = row_sizes[references["node"]]
        return bool(
            sizes.all()
            and not np.diff(references["node"], axis=0).any()
            and (np.diff(references["index"], axis=0) == sizes[1:]).all()
        )

    def shift_references(references: References) -> References:
        result = references.copy()
        result["index"] -= offsets[references["node"]]
        return result

    for index in network.list_live_nodes():
        node = network.nodes[index]
        window = node.window if isinstance(node, Convolution | Pooling) else Window()
        is_time_invariant = window.strides[0] == 1 and window.padding[0] == (0, 0)
        if is_time_invariant and all(map(is_sliding, node.inputs)):
            row_sizes[index] = math.prod(node.shape[1:])
            offsets[index] = (node.shape[0] - 1) * row_sizes[index]
            node.shape = (1, *node.shape[1:])
            node.inputs = tuple(references[-window.spans[0] :] for references in node.inputs)
        node.inputs = tuple(map(shift_references, node.inputs))
    network.output = network.output._replace(logits=shift_references(network.output.logits))
