import numpy as np
import onnx
import pytest
import torch

from edgead.data.errors import ModelError
from edgead.learn.tails import fit_tail
from edgead.model.bundle import Bundle
from edgead_export.graph import check_agreement, check_weights_are_8_bit, export_float, export_int8


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return torch.nn.Linear(32, 16).eval(), {"input": torch.randn(2, 3, 32)}


def test_every_weight_matrix_of_the_encoder_is_8_bit(stream_model):
    graph = Bundle.read(stream_model).group().stream.graph
    weights = onnx.load_from_string(graph).graph.initializer
    floats = [w for w in weights if w.data_type == onnx.TensorProto.FLOAT]
    eight_bit = [w for w in weights if w.data_type == onnx.TensorProto.UINT8]
    assert len(eight_bit) == 7
    assert 8 * sum(np.prod(w.dims) for w in floats) < sum(np.prod(w.dims) for w in eight_bit)
    assert len(graph) < 250_000
    assert b".py" not in graph, "no path of the machine that trained it"


def test_the_checks_refuse_float_weights_and_a_graph_that_disagrees(layer):
    module, inputs = layer
    with pytest.raises(ModelError, match="8-bit"):
        check_weights_are_8_bit(export_float(module, inputs, ["out"], {}))
    graph = export_int8(module, inputs, ["out"], {})
    module.weight.data *= 1.3
    with pytest.raises(ModelError, match="off the trained"):
        check_agreement(graph, module, inputs)


@pytest.mark.parametrize("rate", [0.05, 0.005, 1e-4])
def test_a_tail_keeps_its_rate_on_new_scores(rate):
    random = np.random.default_rng(0)
    level = fit_tail(random.chisquare(5, 3_000), trimmed=60).level(rate)
    assert rate / 30 < np.mean(random.chisquare(5, 2_000_000) >= level) < 1.3 * rate


def test_a_few_faults_hardly_move_a_tail():
    clean = np.random.default_rng(0).chisquare(5, 3_000)
    spoiled = np.append(clean, np.full(30, 1e4))
    assert fit_tail(spoiled, trimmed=60).level(0.005) < 1.5 * fit_tail(clean, trimmed=60).level(
        0.005
    )


def test_a_common_score_is_never_flagged():
    assert fit_tail(np.full(100, 2.0)).level(0.3) > 2
