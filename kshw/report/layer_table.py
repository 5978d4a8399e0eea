"""The layer table of `kshw inspect`."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kshw.model import Model
from kshw.tensor import QuantizedConv
from kshw.tensor.passes.scalarize import LayeredGraph
from kshw.tensor.quantized import INT8

type LayerCosts = Mapping[str, tuple[int | None, int | None]]
"""The bytes and the cycles of layers, by name."""

_HEADINGS = {"period": "period", "bits": "bits", "bytes": "bytes", "cycles": "clocks"}
_NETWORK_HEADINGS = {"weights": "weights", "macs": "MACs"}


def describe_layers(model: Model, costs: LayerCosts) -> list[dict[str, Any]]:
    """Return one JSON record per layer. Int8 layers have weights and MACs instead of `costs`."""
    assert isinstance(model.graph, LayeredGraph)
    types, network = model.graph.partition.types, model.tensor_graph.network
    records = []
    for name, layer in model.layers.items():
        shape = model.tensor_graph.shapes[name]
        record: dict[str, Any] = {"name": name, "op": layer.kind}
        record |= {"inputs": layer.input_names, "shape": shape}
        if network and name in network.layers:
            period = types[network.input].period * network.periods[name]
            record |= {"period": period, "bits": INT8.bits, "bytes": None, "cycles": None}
        else:
            byte_count, cycles = costs.get(name, (None, None))
            record |= {"period": types[name].period, "bits": types[name].value_range.bits}
            record |= {"bytes": byte_count, "cycles": cycles}
        if isinstance(layer, QuantizedConv):
            record |= {"weights": layer.weights.size, "macs": math.prod(shape) * layer.fan_in}
        records.append(record)
    return records


def format_layer_table(records: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Yield the lines of the table: text aligned left, numbers aligned right."""
    if not records:
        return
    totals = {key: sum(record.get(key, 0) for record in records) for key in _NETWORK_HEADINGS}
    headings = _HEADINGS | (_NETWORK_HEADINGS if totals["weights"] else {})
    rows = [["name", "op", "input", "shape", *headings.values()]]
    rows += [
        [
            record["name"],
            record["op"],
            textwrap.shorten(", ".join(record["inputs"]), 40, placeholder=" ..."),
            "x".join(map(str, record["shape"])),
            *("-" if value is None else str(value) for value in map(record.get, headings)),
        ]
        for record in records
    ]
    if totals["weights"]:
        rows.append(["total", "", "", "", *(str(totals.get(key, "")) for key in headings)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<<>" + ">" * len(headings), widths, strict=True)
        yield "  ".join(f"{text:{alignment}{width}}" for text, alignment, width in cells)
