"""Expansion of a formula to its terms, and of their factors' values to a design, with formulaic."""

from collections.abc import Mapping
from functools import lru_cache, reduce
from operator import mul
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.materializers import PandasMaterializer
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Factor, Operator, OrderedSet, Term

from metareg.support.arrays import Mask
from metareg.tables.formula_values import FactorValue


def _nest_terms(terms: OrderedSet[Term], parents: OrderedSet[Term]) -> OrderedSet[Term]:
    return OrderedSet(reduce(mul, parents, term) for term in terms)


class _ROperatorResolver(DefaultOperatorResolver):
    """Has R's ``%in%``, which adds no main effect, and binds between ``:`` and ``*``."""

    @property
    def operators(self) -> list[Operator]:
        nesting = Operator(
            "in", arity=2, precedence=250, associativity="left", to_terms=_nest_terms
        )
        return [nesting if each.symbol == "in" else each for each in super().operators]


@lru_cache(64)
def parse_formula(left: str, right: str, intercept: bool) -> tuple[str, SimpleFormula | None]:
    """Return the response's code, and the terms, or None if `right` has several parts.

    Each factor is a lookup by its code. Cached, since a bootstrap or a fit by group repeats it.
    """
    parser = DefaultFormulaParser(_ROperatorResolver(), include_intercept=intercept)
    parsed: Any = Formula.from_spec(f"{left} ~ {right}", parser=parser)
    response = parsed.lhs[0].factors[0].expr
    if not isinstance(parsed.rhs, SimpleFormula):
        return response, None
    return response, SimpleFormula([Term(map(_as_lookup, term.factors)) for term in parsed.rhs])


def _as_lookup(factor: Factor) -> Factor:
    is_code = factor.eval_method is Factor.EvalMethod.PYTHON
    return Factor(factor.expr, eval_method="lookup") if is_code else factor


def list_factor_codes(terms: SimpleFormula) -> list[str]:
    """Return the code of each distinct factor of `terms` that is not a literal."""
    factors = dict.fromkeys(factor for term in terms for factor in term.factors)
    return [each.expr for each in factors if each.eval_method is Factor.EvalMethod.LOOKUP]


def has_all_margins(terms: SimpleFormula, code: str) -> bool:
    """Return whether each term with the factor `code` also occurs without that factor."""
    code_sets = [{factor.expr for factor in term.factors} - {"1"} for term in terms]
    return all(codes - {code} in code_sets for codes in code_sets)


def materialize_formula(
    spec: Any, values: Mapping[str, FactorValue], rows: Mask, **options: Any
) -> Any:
    """Build the design of terms or of a fitted `spec`, from `values` that hold only `rows`."""
    empty_frame = pd.DataFrame(index=pd.RangeIndex(np.count_nonzero(rows)))
    context = {code: value.to_formulaic() for code, value in values.items()}
    return PandasMaterializer(empty_frame, context).get_model_matrix(spec, **options)
