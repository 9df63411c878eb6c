"""The operations of `hebbkit._ops.gibbs` on a device: the same steps, from other random numbers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hebbkit._data.rows import Rows
from hebbkit._engine import devices
from hebbkit._engine.arrays import Array
from hebbkit._engine.devices import to_device, to_host
from hebbkit._engine.driver import slices
from hebbkit._ops import Totals
from hebbkit._ops.gibbs import (
    CHAINS_FOR_A_CUE,
    AnnealedRows,
    CDWorkspace,
    Phase,
    UnitCoding,
    n_held,
)
from hebbkit._ops.gibbs_kernels import CENTER_RATE, GUESSING_SWEEPS, LEAST_NOISE, RBMParameters
from hebbkit._ops.torch.visible_units import VisibleLayer, sample_bernoulli, sample_one_hot

_BLOCK_VALUES = 1 << 25


class Chains(NamedTuple):
    """As in `gibbs_kernels`."""

    hidden: Tensor
    visible: Tensor
    hidden_means: Tensor
    visible_means: Tensor
    log_ratio: Tensor


class Machine:
    """A copy of an RBM's parameters, with the answers of its `Distribution`."""

    def __init__(
        self,
        rbm: RBMParameters,
        device: torch.device,
        dtype: torch.dtype,
        strides: Array | None = None,
    ) -> None:
        self.weights, self.visible_bias, self.hidden_bias, self.base_bias = (
            to_device(part, device, dtype).clone() for part in rbm[:4]
        )
        self.layer = VisibleLayer(rbm, device)
        self._strides = None if strides is None else to_device(strides, device, dtype)

    def hidden_fields(self, visible: Tensor) -> Tensor:
        """Return the input of each hidden unit."""
        return torch.addmm(self.hidden_bias, visible, self.weights)

    def visible_fields(self, hidden: Tensor) -> Tensor:
        """Return the input of each visible unit."""
        return torch.addmm(self.visible_bias, hidden, self.weights.T)

    def hidden_means(self, visible: Tensor) -> Tensor:
        """Return the probability that each hidden unit is on."""
        return self.hidden_fields(visible).sigmoid_()

    def visible_means(self, hidden: Tensor) -> Tensor:
        """Return the mean of each visible unit."""
        return self.layer.means(self.visible_fields(hidden))

    def free_energy(self, visible: Tensor) -> Tensor:
        """Return -ln of the sum of exp(-E) over the hidden states."""
        own = self.layer.energies(visible, self.visible_bias).sum(1)
        return own - _softplus_sums(self.hidden_fields(visible))

    def pseudo_log_likelihood(self, visible: Tensor) -> Tensor:
        """Return the sum over bits and groups of ln p(its value | all other visible units)."""
        assert self._strides is not None
        layer, bias, fields = self.layer, self.visible_bias, self.hidden_fields(visible)
        total, most = visible.new_zeros(len(visible)), _BLOCK_VALUES // fields.numel()
        for steps in layer.moves(visible, self._strides):
            gains = layer.energies(visible, bias) - layer.energies(visible + steps, bias)
            for units in devices.runs(visible.shape[1], most):
                moved = torch.addcmul(fields[:, None], steps[:, units, None], self.weights[units])
                gains[:, units] += _softplus_sums(moved)
            total -= _softplus_sums((gains - _softplus_sums(fields)[:, None])[:, ~layer.is_member])
        for group in layer.groups():
            total += (self.category_chances(visible, fields, group) * visible[:, group]).sum(1)
        return total

    def category_chances(self, visible: Tensor, fields: Tensor, group: Tensor) -> Tensor:
        """Return ln p(category | all other visible units), for each category of a group."""
        weights = self.weights[group]
        others = (fields - visible[:, group] @ weights)[:, None]
        runs = devices.runs(len(group), _BLOCK_VALUES // fields.numel())
        sums = torch.cat([_softplus_sums(others + weights[at]) for at in runs], 1)
        return (sums + self.visible_bias[group]).log_softmax(1)

    def sweep(
        self, hidden: Tensor, betas: Any, known: Tensor | None, source: torch.Generator
    ) -> Chains:
        """Draw the visible layer and then the hidden one. ``known`` is NaN where a unit is free."""
        inputs = torch.lerp(self.base_bias, self.visible_fields(hidden), betas)
        means = self.layer.means(inputs, known)
        visible = self.layer.draw(means, source)
        visible = visible if known is None else visible.where(known.isnan(), known)
        fields = self.hidden_fields(visible)
        hidden_means = (fields * betas).sigmoid_()
        hidden = sample_bernoulli(hidden_means, source)
        log_ratio = torch.addmv(
            (hidden * fields).sum(1), visible, self.visible_bias - self.base_bias
        )
        return Chains(hidden, visible, hidden_means, means, log_ratio)


def _softplus_sums(fields: Tensor) -> Tensor:
    return fields.logaddexp(fields.new_zeros(())).sum(-1)


def map_units(
    function: Callable[[Any, Any], Any],
    rbm: RBMParameters,
    strides: Array,
    X: Array,
    coding: UnitCoding,
    dtype: Any,
    device: torch.device,
) -> Array:
    """Apply a function of a `Machine` and of visible units to blocks of the rows."""
    with devices.working_on(device):
        machine = Machine(rbm, device, torch.float64, strides)
        kind = getattr(torch, np.dtype(dtype).name)
        offset, scale = (to_device(np.array(part, float), device) for part in coding)
        blocks = devices.stream(X, _BLOCK_VALUES // sum(rbm.weights.shape), device)
        answers = (function(machine, (block.double() - offset) / scale) for _, block in blocks)
        return np.concatenate([to_host(part.to(kind)) for part in answers])


def anneal(
    rbm: RBMParameters,
    count: int,
    betas: Array,
    seed: int,
    cues: Array | None,
    device: torch.device,
) -> AnnealedRows:
    """Sweep ``count`` chains once at each inverse temperature but the last."""
    with devices.working_on(device):
        machine, (n_features, n_hidden) = Machine(rbm, device, torch.float32), rbm.weights.shape
        parts = []
        for rows in devices.runs(count, _BLOCK_VALUES // (n_features + n_hidden)):
            source, known = devices.generator(device, seed, rows.start), None
            if cues is not None:
                known = to_device(
                    cues[np.arange(rows.start, rows.stop) // CHAINS_FOR_A_CUE], device
                )
            hidden = machine.weights.new_zeros((rows.stop - rows.start, n_hidden))
            log_weights = hidden.new_zeros(len(hidden), dtype=torch.float64)
            sums = log_weights.new_zeros((len(hidden), 0 if known is None else n_features))
            for start, stop in slices(len(betas) - 1, 1e6):
                for beta, following in zip(betas[start:stop], betas[start + 1 :], strict=False):
                    chains = machine.sweep(hidden, float(beta), known, source)
                    hidden = chains.hidden
                    log_weights.add_(chains.log_ratio, alpha=following - beta)
                    if beta == 1 and known is not None:
                        sums += chains.visible_means
            sums /= n_held(betas)
            parts.append([to_host(part) for part in (log_weights, chains.visible, sums, hidden)])
    return AnnealedRows._make(map(np.concatenate, zip(*parts, strict=True)))


class DeviceWorkspace:
    """Takes the steps of a `CDWorkspace` on a device, and writes back to it when they end."""

    def __init__(self, host: CDWorkspace, X: Any, device: torch.device) -> None:
        self._host, self._X, self._device = host, X, device
        self._machine, self._settings = Machine(host.rbm, device, torch.float32), host.settings
        self._visible_center, self._hidden_center, self._noise, self._velocity, self._gains = (
            to_device(part, device).clone() for part in host.buffers
        )
        self._hidden = to_device(host.chains, device).flatten(0, 1).clone()
        n_temperatures, self.n_chains, _ = host.chains.shape
        levels = torch.arange(n_temperatures, device=device).repeat_interleave(self.n_chains)
        self._betas = (1 - levels / n_temperatures).float()[:, None]
        self._error = torch.zeros((), dtype=torch.float64, device=device)
        self._layer = self._machine.layer

    def units(self, rows: Rows, places: Array, coding: UnitCoding, trust: Array | None) -> Tensor:
        """See `CDWorkspace`."""
        device = self._device
        some = self._X[to_device(places, device) if isinstance(self._X, Tensor) else places]
        offset, scale = (to_device(np.array(part, float), device) for part in coding)
        units = ((to_device(some, device, torch.float64) - offset) / scale).float()
        if trust is None:
            return units
        return torch.lerp(
            self._visible_center, units, to_device(trust[:, None], device, torch.float32)
        )

    def hidden_fields(self, units: Tensor) -> Array:
        """See `CDWorkspace`."""
        return to_host(self._machine.hidden_fields(units / self._noise).double())

    def visible_fields(self, hidden: Array) -> tuple[Array, Array]:
        """See `CDWorkspace`."""
        states, machine = to_device(hidden, self._device), self._machine
        return to_host(machine.visible_fields(states).double()), to_host(
            states @ machine.hidden_bias
        )

    def get_chains(self, chains: slice) -> Array:
        """See `CDWorkspace`."""
        return to_host(self._hidden[chains])

    def set_chains(self, chains: slice, hidden: Array) -> None:
        """See `CDWorkspace`."""
        self._hidden[chains] = to_device(hidden, self._device)

    def set_gains(self, gains: Array) -> None:
        """See `CDWorkspace`."""
        self._gains = to_device(gains, self._device, torch.float32)

    def learn(
        self, X: Tensor, rates: Array, batch_size: int, seed: int, first_step: int, totals: Totals
    ) -> None:
        """See `CDWorkspace`."""
        self._totals = totals
        for step, (v_pos, rate) in enumerate(zip(torch.split(X, batch_size), rates, strict=True)):
            source = devices.generator(self._device, seed, first_step + step)
            v_pos = v_pos / self._noise if self._layer.is_gaussian else v_pos
            v_pos = self._guess_categories(v_pos, source) if self._layer.has_groups else v_pos
            h_pos = self._machine.hidden_means(v_pos)
            chains = self._run_chains(h_pos, first_step + step, source)
            v_neg, h_neg = chains.visible[: self.n_chains], chains.hidden_means[: self.n_chains]
            self._phases = v_pos, h_pos, v_neg, h_neg
            self._update(*self._phases, float(rate))

    def _guess_categories(self, visible: Tensor, source: torch.Generator) -> Tensor:
        """Draw a category for each group that has none, given the rest of its row."""
        machine, is_unknown = self._machine, self._layer.is_unknown(visible)
        if not (has_gap := is_unknown.any(0).cpu()).any():
            return visible
        visible = self._visible_center.where(is_unknown, visible)
        groups = zip(
            self._layer.groups(), self._host.rbm.members[self._host.rbm.starts[:-1]], strict=True
        )
        for group in GUESSING_SWEEPS * [group for group, first in groups if has_gap[first]]:
            chances = machine.category_chances(visible, machine.hidden_fields(visible), group)
            drawn = sample_one_hot(chances.exp(), source)
            visible[:, group] = drawn.where(is_unknown[:, group], visible[:, group])
        return visible

    def _run_chains(self, h_pos: Tensor, step: int, source: torch.Generator) -> Chains:
        settings = self._settings
        if not settings.is_persistent:
            turns = torch.arange(self.n_chains, device=self._device) % len(h_pos)
            self._hidden = sample_bernoulli(h_pos[turns], source)
        for sweep in range(settings.k):
            chains = self._machine.sweep(self._hidden, self._betas, None, source)
            self._hidden = chains.hidden
            if settings.n_temperatures > 1:
                self._swap_temperatures(chains.log_ratio, (step * settings.k + sweep) % 2, source)
        return chains

    def _swap_temperatures(self, log_ratio: Tensor, parity: int, source: torch.Generator) -> None:
        """Offer every second pair of neighbouring temperatures a Metropolis swap."""
        count = self._settings.n_temperatures
        cold, hot = slice(parity, count - 1, 2), slice(parity + 1, count, 2)
        hidden = self._hidden.view(count, self.n_chains, -1)
        ratios = log_ratio.view(count, self.n_chains, 1)
        swaps = sample_bernoulli(((ratios[hot] - ratios[cold]) / count).exp(), source) > 0
        colder, hotter = (
            hidden[hot].where(swaps, hidden[cold]),
            hidden[cold].where(swaps, hidden[hot]),
        )
        hidden[cold], hidden[hot] = colder, hotter

    def _update(
        self, v_pos: Tensor, h_pos: Tensor, v_neg: Tensor, h_neg: Tensor, rate: float
    ) -> None:
        """Follow the centered gradient."""
        machine, settings, centers = self._machine, self._settings, self._hidden_center
        weights, center = machine.weights, self._visible_center * settings.is_centered
        positive, negative = (h_pos - centers) / len(h_pos), (centers - h_neg) / len(h_neg)
        gap, drift = v_pos.mean(0) - v_neg.mean(0), positive.sum(0)
        hidden_gap = drift + negative.sum(0)
        gradient = (
            (v_pos.T @ positive).addmm_(v_neg.T, negative).addr_(center, hidden_gap, alpha=-1)
        )
        if self._layer.is_gaussian:
            data, model = v_pos.square().mean(0), v_neg.square().mean(0)
            slope = data - model - (machine.visible_bias + weights @ centers) * gap
            # The curvature in ln(noise) grows with the unit's mean square.
            slope = (slope - (weights * gradient).sum(1)) / (1 + (data + model) / 2)
            slope.masked_fill_(self._layer.is_member, 0)
            self._noise.mul_((rate * slope).exp()).clamp_(min=LEAST_NOISE)
        if settings.weight_decay:
            gradient.add_(weights, alpha=-settings.weight_decay)
        gradient.mul_(self._gains[:, None])
        if settings.momentum:
            gradient = self._velocity.lerp_(gradient, 1 - settings.momentum)
        weights.add_(gradient, alpha=rate)
        machine.visible_bias.add_(
            (self._gains * gap).addmv_(gradient, centers, alpha=-1), alpha=rate
        )
        machine.hidden_bias.add_(torch.addmv(hidden_gap, gradient.T, center, alpha=-1), alpha=rate)
        self._error.add_(gap @ gap, alpha=len(v_pos) / len(gap))
        if settings.is_centered:
            centers.add_(drift, alpha=CENTER_RATE)

    def finish(self) -> CDWorkspace:
        """Bring what the steps have changed to the host."""
        host, machine = self._host, self._machine
        pairs = (
            (host.rbm.weights, machine.weights),
            (host.rbm.visible_bias, machine.visible_bias),
            (host.rbm.hidden_bias, machine.hidden_bias),
            (host.buffers.hidden_center, self._hidden_center),
            (host.buffers.noise, self._noise),
            (host.buffers.velocity, self._velocity),
            (host.chains, self._hidden.view(host.chains.shape)),
        )
        for array, tensor in pairs:
            to_host(tensor, array)
        v_pos, h_pos, v_neg, h_neg = map(to_host, self._phases)
        host.clamped, host.free = Phase(v_pos, h_pos), Phase(v_neg, h_neg)
        self._totals.values[0] += float(self._error)
        self._error.zero_()
        return host
