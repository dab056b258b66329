"""Compiled methods belong to their own class, and to no other named tuple."""

from collections import namedtuple
from typing import NamedTuple

import numba
import pytest

import metareg
from metareg.kernels.compiler import compiled_methods, kernel


def test_user_code_reads_fields_named_like_compiled_methods():
    metareg.fit(*metareg.datasets.load("hbk"), "altscm")
    Settings = namedtuple("Settings", ["value", "step", "penalty", "propose"])
    read = numba.njit(lambda s: (s.value, s.step, s.penalty, s.propose))
    assert read(Settings(1.0, 2.0, 3.0, 4.0)) == (1, 2, 3, 4)
    assert read(Settings(1.0, 2, 3.0, True)) == (1, 2, 3, True)


@compiled_methods
class Line(NamedTuple):
    slope: float

    def evaluate(self, x):
        return self.slope * x


@compiled_methods
class Constant(NamedTuple):
    evaluate: float

    def slope(self):
        return 0.0 * self.evaluate


def test_a_method_of_one_class_can_be_a_field_of_another():
    read = kernel(lambda a, b: (a.evaluate(3.0), a.slope, b.evaluate, b.slope()))
    assert read(Line(2.0), Constant(5.0)) == (6, 2, 5, 0)


def test_a_kernel_can_return_a_state():
    assert kernel(lambda state: state)(Line(2.0)).evaluate(4.0) == 8


def test_a_plain_named_tuple_has_no_compiled_methods():
    with pytest.raises(numba.TypingError, match="evaluate"):
        kernel(lambda state: state.evaluate(1.0))(namedtuple("Other", "slope")(2.0))
