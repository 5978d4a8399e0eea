"""An architecture as JAX functions of its latent (real-valued) parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from kshw.learn.neural.architecture import ACTIVATION_SCALE, Architecture
from kshw.learn.neural.layers import Flag, apply_layer, pass_gradient, round_half_up
from kshw.learn.neural.losses import Labels, LossConfig, compute_loss
from kshw.model import Model
from kshw.tensor.loops import IMMEDIATE_RANGE

MOMENTUM = 0.9
ADAM_BETA2 = 0.99
BIAS_LEARNING_RATE_FACTOR = 0.5
NEWTON_SCHULZ_STEPS = 4

type Parameters = dict[str, tuple[jax.Array, jax.Array]]
"""For each layer, its weights, of shape (outputs, fan-in), and its bias."""


class Network:
    """Holds the compiled functions, so that trainers of one architecture compile them once.

    Weights are optimised with Muon (Jordan and others, 2024), and biases with Adam. Muon needs no
    normalisation layers, and gives weights of even magnitude, which quantise well.
    """

    def __init__(self, architecture: Architecture, loss_config: LossConfig) -> None:
        self.architecture, self._loss_config = architecture, loss_config
        weight_axes = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=0)
        # The learning rate is applied afterwards, so that one compiled step serves every stage.
        self.optimizer = optax.contrib.muon(
            learning_rate=1,
            ns_steps=NEWTON_SCHULZ_STEPS,
            beta=MOMENTUM,
            weight_decay=architecture.weight_decay,
            adam_learning_rate=BIAS_LEARNING_RATE_FACTOR,
            adam_b2=ADAM_BETA2,
            muon_weight_dimension_numbers=dict.fromkeys(
                architecture.weight_scales, (weight_axes, None)
            ),
        )
        self.compute_logits = jax.jit(self._compute_logits)
        self.update_parameters = jax.jit(self._update_parameters)
        self._export_parameters = jax.jit(self._scale_parameters)

    def initialize_parameters(self, rng: np.random.Generator) -> Parameters:
        architecture, parameters = self.architecture, {}
        for name in architecture.weight_scales:
            layer = architecture.get_convolution(name)
            weights = rng.normal(0, layer.fan_in**-0.5, (len(layer.bias), layer.fan_in))
            if name in architecture.input_means:
                weights -= weights.mean(axis=1, keepdims=True)
            is_output = name == list(architecture.weight_scales)[-1]
            bias = np.full(len(weights), architecture.initial_logit * is_output)
            parameters[name] = jax.device_put((weights.astype(np.float32), bias.astype(np.float32)))
        return parameters

    def export_model(self, parameters: Parameters) -> Model:
        """The integer model. Its scores are `logit_scale` times the quantised network's logits."""
        scaled = self._export_parameters(parameters, True)
        return self.architecture.create_model(jax.tree.map(lambda x: np.array(x, int), scaled))

    def _scale_parameters(self, parameters: Parameters, quantize: Flag) -> Parameters:
        """The parameters in the integer model's units."""
        architecture, scaled = self.architecture, {}
        for name, (weights, bias) in parameters.items():
            scale = architecture.weight_scales[name]
            weights *= scale
            # Clipping the weights before quantisation starts would cost accuracy.
            rounded = jnp.round(weights).clip(*architecture.get_weight_range(name))
            weights = pass_gradient(weights, jnp.where(quantize, rounded, weights))
            bias = round_half_up(bias * (scale * ACTIVATION_SCALE), quantize)
            if name in architecture.input_means:
                bias -= architecture.input_means[name] * weights.sum(axis=1)
            rounding_offset = getattr(architecture.trained_layers[name], "divisor", 1) // 2
            bias_range = IMMEDIATE_RANGE.low, IMMEDIATE_RANGE.high - rounding_offset
            scaled[name] = weights, pass_gradient(bias, bias.clip(*bias_range))
        return scaled

    def _compute_logits(
        self, parameters: Parameters, inputs: jax.Array, quantize: Flag
    ) -> jax.Array:
        """Log odds of shape (steps, classes), for the output of the last fixed layer."""
        architecture, scaled = self.architecture, self._scale_parameters(parameters, quantize)
        values = {list(architecture.fixed_layers)[-1]: inputs.astype(jnp.float32)}
        for name, layer in architecture.trained_layers.items():
            operands = [values[input_name] for input_name in layer.input_names]
            values[name] = output = apply_layer(layer, operands, scaled.get(name, ()), quantize)
        return output.T / architecture.logit_scale

    def _update_parameters(
        self,
        parameters: Parameters,
        state: optax.OptState,
        inputs: jax.Array,
        labels: Labels,
        learning_rate: float,
        quantize: Flag,
    ) -> tuple[Parameters, optax.OptState]:
        """One optimiser step. Latent weights are kept within half an LSB of their integer range."""

        def compute_batch_loss(parameters: Parameters) -> jax.Array:
            logits = self._compute_logits(parameters, inputs, quantize)
            return compute_loss(logits, labels, self._loss_config)

        gradients = jax.grad(compute_batch_loss)(parameters)
        updates, state = self.optimizer.update(gradients, state, parameters)
        updated = optax.tree.add_scale(parameters, learning_rate, updates)
        for name, (weights, bias) in updated.items():
            low, high = self.architecture.get_weight_range(name)
            scale = self.architecture.weight_scales[name]
            updated[name] = weights.clip((low - 0.5) / scale, (high + 0.5) / scale), bias
        return updated, state
