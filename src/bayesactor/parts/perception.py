"""How a measurement and a log-normal prior become a belief about the stimulus."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Perception(NamedTuple):
    """Plain arithmetic, so that it serves NumPy and JAX arrays alike."""

    weight: Any  # of the measurement in the belief
    belief_sd: Any  # of log s, after one measurement
    scatter: Any  # sd of the belief's log median x over trials with one stimulus

    def log_median(self, log_measurement: Any, log_mu_0: Any) -> Any:
        return self.weight * log_measurement + (1 - self.weight) * log_mu_0


def perceive(values: Mapping[str, Any]) -> Perception:
    sigma, sigma_0 = values["sigma"], values["sigma_0"]
    weight = sigma_0**2 / (sigma_0**2 + sigma**2)
    return Perception(weight, weight**0.5 * sigma, weight * sigma)
