"""Choosing an optimizer's options on training problems."""

from metareg.study.tuning.trials import Tuned, tune

__all__ = ["Tuned", "tune"]
