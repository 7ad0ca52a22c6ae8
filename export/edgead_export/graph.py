"""From a torch module to a checked int8 ONNX graph."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import torch

from edgead.data.errors import ModelError
from edgead.detect.session import open_session

TOLERANCE = 0.1
"""The most that an int8 output's RMS error may be, as a share of the torch output's RMS."""

_BLOCK_SIZE = 32
_FLOAT_COMPUTE, _INT8_COMPUTE = 1, 4
_OPSET = 20


def export_int8(
    module: torch.nn.Module,
    example_inputs: Mapping[str, torch.Tensor],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
    *,
    int8_compute: bool = True,
) -> bytes:
    """Export `module`, whose `forward` takes `example_inputs` by name, with 8-bit weights.

    The examples should be real data, with a length of 2 or more on each dynamic axis: the graph
    must agree with torch on them. A Linear layer needs an input of three or more dimensions,
    or it becomes a Gemm, which the quantiser passes over and the check refuses.
    """
    module = module.cpu().eval()
    inputs = {name: tensor.cpu() for name, tensor in example_inputs.items()}
    model = _quantised(export_float(module, inputs, output_names, dynamic_axes), int8_compute)
    check_weights_are_8_bit(model)
    graph: bytes = model.SerializeToString()
    check_agreement(graph, module, inputs)
    return graph


def _quantised(model: onnx.ModelProto, int8_compute: bool) -> onnx.ModelProto:
    # Weight-only blocks scale each row by itself. Dynamic quantisation scales a whole batch
    # together, which would let one device's spike move its neighbours' scores.
    with _quietly():
        from onnxruntime.quantization import matmul_nbits_quantizer as nbits

        config = nbits.DefaultWeightOnlyQuantConfig(
            block_size=_BLOCK_SIZE,
            is_symmetric=True,
            accuracy_level=_INT8_COMPUTE if int8_compute else _FLOAT_COMPUTE,
            bits=8,
        )
        quantiser = nbits.MatMulNBitsQuantizer(model, bits=8, algo_config=config)
        quantiser.process()
    quantised: onnx.ModelProto = quantiser.model.model
    return quantised


def export_float(
    module: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
) -> onnx.ModelProto:
    with _quietly():
        program = torch.onnx.export(
            module,
            kwargs=dict(inputs),
            input_names=list(inputs),
            output_names=list(output_names),
            dynamic_shapes={
                name: dict.fromkeys(dynamic_axes.get(name, {}), torch.export.Dim.DYNAMIC)
                for name in inputs
            },
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces, with paths of the machine that trained.
    body = model.graph
    for part in (body, *body.node, *body.input, *body.output, *body.value_info, *body.initializer):
        part.ClearField("metadata_props")
    return model


def check_weights_are_8_bit(model: onnx.ModelProto) -> None:
    weights = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        bits = {attribute.name: attribute.i for attribute in node.attribute}.get("bits")
        is_float = node.op_type in ("MatMul", "Gemm") and weights.intersection(node.input[:2])
        if is_float or (node.op_type == "MatMulNBits" and bits != 8):
            raise ModelError(f"the export left the weights of {node.name} without 8-bit form")


def check_agreement(
    graph: bytes, module: torch.nn.Module, inputs: Mapping[str, torch.Tensor]
) -> None:
    session = open_session(graph)
    found = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    with torch.no_grad():
        expected = module(**inputs)
    expected = [expected] if isinstance(expected, torch.Tensor) else expected
    for output, ours, theirs in zip(session.get_outputs(), found, expected, strict=True):
        error, size = np.linalg.norm(ours - theirs.numpy()), np.linalg.norm(theirs.numpy())
        if not error <= TOLERANCE * size:
            raise ModelError(
                f"the int8 graph's {output.name} is {error / size:.0%} off the trained model's; "
                "train again with another seed or a lower learning rate"
            )


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantiser report every node, and the latter sets up the root logger."""
    before, placeholder = logging.root.manager.disable, logging.NullHandler()
    logging.disable(logging.WARNING)
    logging.root.addHandler(placeholder)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(placeholder)
        logging.disable(before)
