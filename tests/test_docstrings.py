"""Ruff requires a docstring. These tests require that a public one is complete."""

import pytest
from numpydoc.validate import validate

import metareg
from metareg import datasets, estimators, optimizers, problems, study, testing

# numpydoc's codes for no docstring, a missing or unknown parameter, no returns and no example.
ERROR_CODES = {"GL08", "PR01", "PR02", "RT01", "EX01"}
PUBLIC_OBJECTS = [
    *(
        getattr(module, name)
        for module in (metareg, datasets, optimizers, problems, study)
        for name in module.__all__
    ),
    *(
        value
        for name, value in vars(estimators).items()
        if name.endswith("Regressor") and name[0] != "_"
    ),
    testing.check_optimizer,
    testing.check_problem,
]


@pytest.mark.parametrize(
    "name",
    sorted(
        {f"{member.__module__}.{member.__name__}" for member in PUBLIC_OBJECTS if callable(member)}
    ),
)
def test_a_public_name_has_parameters_returns_and_an_example(name):
    assert [text for code, text in validate(name)["errors"] if code in ERROR_CODES] == []
