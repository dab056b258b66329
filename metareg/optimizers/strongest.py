"""The settings that a fit gives a black box, since a fit needs the optimum and no ablation."""

from metareg.optimizers import registry
from metareg.optimizers.initialization import STRONGEST_SETTINGS
from metareg.optimizers.registry import Function, Optimizer

REFERENCE_OPTIMIZERS = ("alma-ga", "random")  # A paper's algorithm and a baseline, used unchanged


def apply_strongest_settings(optimizer: str | Optimizer | Function) -> Optimizer:
    """Give a built-in optimizer the screened start and guided moves, unless they were set."""
    resolved = registry.get(optimizer)
    if not resolved.built_in or resolved.name in REFERENCE_OPTIMIZERS:
        return resolved
    unset = resolved.settings.keys() - resolved.options.keys()
    return resolved.using(
        **{name: value for name, value in STRONGEST_SETTINGS.items() if name in unset}
    )
