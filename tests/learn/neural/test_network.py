"""The trained networks against the integer models that they export."""

import jax
import numpy as np
import pytest

from kshw.boards import load_board
from kshw.golden.evaluator import Evaluator
from kshw.graph.frontend import FrontEnd
from kshw.learn.budget import count_model_bytes
from kshw.learn.cnn.architecture import declare_cnn
from kshw.learn.feature_config import FeatureConfig
from kshw.learn.ks.architecture import declare_network
from kshw.learn.ks.kernels import sample_kernel
from kshw.learn.labeller.architecture import declare_labeller
from kshw.learn.neural.architecture import find_max_width
from kshw.learn.neural.clips import get_band_ranges
from kshw.learn.neural.losses import WORD_LOSS
from kshw.learn.neural.network import Network
from kshw.learn.settings import Settings

CONFIG = FeatureConfig(FrontEnd(8000, 256, 128), 0.5, 0.3)


def sample_kernels(rng):
    kernels = [sample_kernel(rng) for _ in range(3)]
    for _ in range(8):
        kernels = [kernel.mutate(rng) for kernel in kernels]
    return kernels


ARCHITECTURES = {
    "shallow": lambda rng: declare_network(CONFIG, "ab", sample_kernels(rng), [6]),
    "deep": lambda rng: declare_network(CONFIG, "ab", sample_kernels(rng), [6, 4]),
    "cnn": lambda rng: declare_cnn(CONFIG, "abc", 9),
    "labeller": lambda rng: declare_labeller(CONFIG.frontend, "abc", 7),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_exported_model_equals_the_quantised_network(name):
    rng = np.random.default_rng(0)
    architecture = ARCHITECTURES[name](rng)
    network = Network(architecture, WORD_LOSS)
    for deviation in 0.1, 0.3, 3:
        parameters = jax.tree.map(
            lambda array, deviation=deviation: array + rng.normal(0, deviation, array.shape),
            network.initialize_parameters(rng),
        )
        frames = rng.integers(-250, 50, (320, 129)) + rng.integers(-100, 100, (320, 1))
        bands = [frames[:, low:high].max(axis=1) for low, high in get_band_ranges(CONFIG.frontend)]
        inputs = architecture.compute_inputs(np.array(bands, np.int16).T)
        logits = np.asarray(network.compute_logits(parameters, inputs, True))

        model = network.export_model(parameters)
        # Time is circular in training, so the integer model's second pass is compared.
        margins = Evaluator(model.graph).push(np.tile(frames, (2, 1)))[len(logits) :]
        np.testing.assert_array_equal(margins, np.rint(logits * architecture.logit_scale))
        assert deviation > 1 or len(np.unique(margins)) > 20
        assert count_model_bytes(model.with_sensitivity(1)) == architecture.estimate_bytes()


def test_width_search_fills_the_budget_and_fits_the_board():
    def declare(width):
        return declare_cnn(
            FeatureConfig(FrontEnd(16_000, 512, 288), 0.56, 0.35), "0123456789", width
        )

    width = find_max_width(range(6, 65), declare, Settings(max_bytes=8192))
    assert declare(width).estimate_bytes() <= 8192 < declare(width + 1).estimate_bytes()
    assert declare(width).find_budget_error(Settings(board=load_board("icebreaker"))) is None
    assert "icestick has" in declare(width).find_budget_error(
        Settings(board=load_board("icestick"))
    )
    assert find_max_width(range(6, 65), declare, Settings(max_bytes=100)) is None
