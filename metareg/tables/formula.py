"""Formulas with factors and transforms, by formulaic."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import FormulaicError
from formulaic.transforms.contrasts import TreatmentContrasts

from metareg.support.arrays import Floats, Mask, check_finite
from metareg.support.checks import build_unknown_name_error
from metareg.support.deferred import resolve_lazy_import
from metareg.support.designs import MANY_LEVELS, Design, insert_missing_rows, to_dense
from metareg.support.errors import InvalidDataError, format_option
from metareg.support.warning_filters import preserve_warning_filters
from metareg.tables.columns import (
    as_frame,
    check_unique_columns,
    convert_to_floats,
    require_frame,
)
from metareg.tables.data import Data, build_complete_data, find_complete_rows
from metareg.tables.formula_evaluation import Evaluator, split_inputs
from metareg.tables.formula_scope import find_external_columns, load_scope, pickle_context
from metareg.tables.formula_text import ALIAS, AliasedFormula, rewrite_formula
from metareg.tables.formula_values import FactorValue
from metareg.tables.formula_variables import Variable, check_comparisons, convert_variables
from metareg.tables.materializer import (
    has_all_margins,
    list_factor_codes,
    materialize_formula,
    parse_formula,
)


def prepare_formula(
    formula: str,
    data: Any,
    context: Mapping[str, Any],
    intercept: bool,
    included: Mask | None = None,
) -> Data:
    """Build the response and the design from a formula, whose other names are in `context`.

    Only the `included` rows are used, by default all. A lag also reads the others.
    """
    frame = as_frame(data)
    if frame is None:
        raise ValueError(
            f"A formula needs a data frame, but data is {type(data).__name__}. "
            "Call fit(formula, data=frame)."
        )
    check_unique_columns(frame)
    text = rewrite_formula(formula, list(frame.columns))
    used_names = context.keys() & {*text.values, *text.functions, *text.terms}
    context = {name: resolve_lazy_import(context[name]) for name in used_names}
    if external_columns := find_external_columns(text, context, frame.index):
        text = rewrite_formula(formula, list(frame.columns), list(external_columns))
        frame = frame.assign(**external_columns)
    for name in text.terms:
        if np.ndim(context.get(name, 0)) == 0:
            raise build_unknown_name_error("column", name, frame.columns)
    with _translate_errors(text):
        response_code, parsed = parse_formula(text.left, text.right, intercept)
    if parsed is None:
        raise ValueError(
            f"The formula {formula!r} must have one part on the right. Join terms with +, not |."
        )
    pickled_context = pickle_context(text, context)
    codes = list_factor_codes(parsed)
    all_codes = [response_code, *codes]
    rows = find_complete_rows(
        [frame[text.mentions[alias].column] for alias in _list_unlagged_aliases(all_codes, text)],
        np.ones(len(frame), dtype=bool) if included is None else included,
    )
    mentions = {alias: text.mentions[alias] for alias in ALIAS.findall(" ".join(all_codes))}
    variables, arrays = convert_variables(frame, mentions, rows)
    evaluator = Evaluator(arrays, load_scope(pickled_context), {}, rows)
    values, rows = _evaluate_fitted_rows(evaluator, all_codes, text, frame)
    y = _extract_response(values[response_code], response_code, text, frame)
    values = {code: values[code].remove_unused_levels() for code in codes}
    # As in R, a boolean is a factor. With all margins, its one dummy equals its 0 and 1.
    booleans = [c for c in codes if values[c].is_boolean and not has_all_margins(parsed, c)]
    values |= {code: values[code].convert_to_factor() for code in booleans}
    levels = {code: value.levels for code, value in values.items() if value.levels is not None}
    output = "sparse" if max(map(len, levels.values()), default=0) >= MANY_LEVELS else "numpy"
    with _translate_errors(text):
        for code in all_codes:
            check_comparisons(code, variables)
        matrix = materialize_formula(parsed, values, rows, output=output, na_action="ignore")

    spec, indices = matrix.model_spec, np.flatnonzero(rows)
    first_slope = int(any(str(term) == "1" for term in spec.formula))
    X = insert_missing_rows(matrix[:, first_slope:], indices, len(frame))
    y = insert_missing_rows(y[:, None], indices, len(frame))[:, 0]
    names = [_format_name(name, booleans, text) for name in spec.column_names[first_slope:]]
    response = text.mentions.get(response_code)
    target = response.column if response else text.restore_names(response_code)
    predictors = {
        alias: variables[alias]
        for alias in sorted(set(ALIAS.findall(" ".join(codes))), key=list(text.mentions).index)
    }
    first_rows = indices[: min(len(indices) // 2, 20)]
    consecutive_rows = first_rows[first_rows - first_rows[0] == np.arange(len(first_rows))]
    samples = [
        ({alias: arrays[alias][sample] for alias in predictors}, to_dense(X[sample]))
        for sample in (consecutive_rows, indices[-1:])
    ]
    encode = FormulaEncoder(
        spec, text, predictors, pickled_context, evaluator.state, levels, first_slope, samples
    )
    terms = {
        text.restore_names(term): [index - first_slope for index in indices]
        for term, indices in spec.term_indices.items()
        if str(term) != "1"
    }
    data = build_complete_data(X, y, names, target, frame.index, bool(first_slope), encode)
    references = _find_reference_levels(spec, booleans, text)
    raw_columns = {name: frame[name].array[data.used] for name in encode.columns}
    return replace(data, terms=terms, formula=formula, references=references, variables=raw_columns)


def _list_unlagged_aliases(codes: list[str], text: AliasedFormula) -> list[str]:
    """Return the aliases whose missing values exclude their own rows."""
    with _translate_errors(text):
        return list(dict.fromkeys(alias for code in codes for alias in split_inputs(code)[0]))


def _evaluate_factors(
    evaluator: Evaluator, codes: list[str]
) -> tuple[dict[str, FactorValue], Mask]:
    """Return the values of `codes` in the rows where none is missing, and those rows."""
    results = {code: evaluator.evaluate_factor(code) for code in codes}
    rows = evaluator.rows & ~np.any([missing for _, missing in results.values()], axis=0)
    return {code: value.select_rows(rows) for code, (value, _) in results.items()}, rows


def _evaluate_fitted_rows(
    evaluator: Evaluator, codes: list[str], text: AliasedFormula, frame: pd.DataFrame
) -> tuple[dict[str, FactorValue], Mask]:
    """Call `_evaluate_factors`, and reject the values that are undefined or infinite."""
    with _translate_errors(text, frame.columns):
        values, rows = _evaluate_factors(evaluator, codes)
        suspect_codes = [] if np.array_equal(rows, evaluator.rows) else codes
        errors = [error for code in suspect_codes for error in evaluator.find_domain_errors(code)]
    for code, row, operands in errors[:1]:
        raise InvalidDataError(
            f"Row {frame.index[row]}: {text.restore_names(code)} is undefined for "
            f"{' and '.join(map(repr, operands)) or 'its values'}. Correct the value, or exclude "
            f"the row with {format_option('drop')}."
        )
    if np.count_nonzero(rows) < 2:
        raise InvalidDataError(
            "Too few rows are complete after the formula's transforms: "
            f"{np.count_nonzero(rows)} of {len(frame):,}."
        )
    for code, value in values.items():  # An interaction would turn infinity times 0 into NaN.
        for column in value.columns.values():
            if value.levels is None and np.isinf(column).any():
                check_finite(column[:, None], [text.restore_names(code)], frame.index[rows])
    return values, rows


def _extract_response(
    value: FactorValue, code: str, text: AliasedFormula, frame: pd.DataFrame
) -> Floats:
    """Return the left side's `value` as floats, and reject a factor or several columns."""
    if len(value.columns) == 1 and value.levels is None:
        return np.asarray(next(iter(value.columns.values())))
    for alias in ALIAS.findall(code):
        convert_to_floats(frame[text.mentions[alias].column])  # Names the first text cell.
    raise ValueError(
        f"The left side of the formula must be one numeric column, not {text.restore_names(code)}."
    )


def _format_name(name: str, booleans: list[str], text: AliasedFormula) -> str:
    """Return a coefficient's name. A boolean's only dummy is named like a column of 0 and 1."""
    for code in booleans:
        name = name.replace(f"{code}[T.True]", code)
    return text.restore_names(name)


def _find_reference_levels(
    spec: ModelSpec, booleans: list[str], text: AliasedFormula
) -> dict[str, Any]:
    """Return the reference level of each factor with treatment contrasts, except `booleans`."""
    scoped_terms = [scoped for term in spec.structure or () for scoped in term.scoped_terms]
    scoped_factors = [scoped for term in scoped_terms for scoped in term.factors if scoped.reduced]
    references = {}
    for factor in dict.fromkeys(scoped.factor.factor for scoped in scoped_factors):
        state = spec.factor_contrasts.get(factor)
        if (
            state
            and factor.expr not in booleans
            and isinstance(state.contrasts, TreatmentContrasts)
        ):
            level = state.contrasts.get_drop_field(state.levels, reduced_rank=False)
            references[text.restore_names(factor.expr)] = level
    return references


@dataclass(frozen=True)
class FormulaEncoder:
    """Encodes new rows by a fitted formula, omitting the intercept's column."""

    spec: ModelSpec
    text: AliasedFormula
    variables: Mapping[str, Variable]
    pickled_context: bytes
    state: dict[str, Any]  # What the stateful transforms learned
    levels: Mapping[str, pd.Index]  # By the code of each categorical factor
    first_slope: int
    samples: Sequence[tuple[Mapping[str, Any], Floats]]  # Some fitted rows' inputs and design

    @property
    def columns(self) -> list[Any]:
        """The columns that new rows need."""
        return list(dict.fromkeys(self.text.mentions[alias].column for alias in self.variables))

    def __call__(self, new_data: Any) -> Design:
        """Return the design of new rows, with NaN in the incomplete ones."""
        with preserve_warning_filters():
            return self._encode_rows(new_data)

    def _encode_rows(self, new_data: Any) -> Design:
        if not self._is_rowwise:
            raise ValueError(
                f"A term of {self.text.restore_names(self.text.right).strip()!r} depends on the "
                "other rows, as x - x.mean() does, so it cannot be evaluated on new rows. "
                "Use center(x) or scale(x), or compute the term as a column."
            )
        frame = require_frame(new_data, self.columns)
        mentions = self.text.mentions
        values = {
            alias: convert(frame[mentions[alias].column])
            for alias, convert in self.variables.items()
        }
        return self._build_design(values, len(frame))

    @cached_property
    def _is_rowwise(self) -> bool:
        """Whether encoding only the `samples` reproduces their rows of the fitted design."""
        for values, expected in self.samples:
            try:
                actual = to_dense(self._build_design(values, len(expected)))
            except ValueError:
                return False
            if np.any(np.abs(actual - expected) > 1e-9 * (1e-3 + np.abs(expected))):
                return False
        return True

    def _build_design(self, arrays: Mapping[str, Any], row_count: int) -> Design:
        codes, rows = list_factor_codes(self.spec.formula), np.ones(row_count, dtype=bool)
        for alias in _list_unlagged_aliases(codes, self.text):
            rows &= ~pd.isna(arrays[alias])
        with _translate_errors(self.text):
            if rows.any():
                evaluator = Evaluator(arrays, load_scope(self.pickled_context), self.state, rows)
                values, rows = _evaluate_factors(evaluator, codes)
            if not rows.any():
                return np.full((row_count, len(self.spec.column_names) - self.first_slope), np.nan)
            for code, levels in self.levels.items():
                values[code] = values[code].set_levels(levels, code)
            matrix = materialize_formula(self.spec, values, rows)
        return insert_missing_rows(matrix[:, self.first_slope :], np.flatnonzero(rows), row_count)


@contextmanager
def _translate_errors(text: AliasedFormula, columns: Collection[Any] = ()) -> Iterator[None]:
    """Convert formulaic's errors to ValueError, or to InvalidDataError for an unknown level."""
    builtin_errors = SyntaxError, TypeError, ValueError, LookupError
    try:
        with np.errstate(all="ignore"):
            yield
    except (FormulaicError, *builtin_errors) as error:
        name = error.__cause__.name if isinstance(error.__cause__, NameError) else None
        if name in text.functions:
            raise ValueError(f"The formula calls {name!r}, which is not defined.") from None
        if name in text.values:
            raise build_unknown_name_error("column", name, columns) from None
        reason = str(error).partition("\n")[0]
        if isinstance(error, SyntaxError):
            reason = f"{error.text} is not valid Python."
        is_data_error = isinstance(error.__cause__ or error, InvalidDataError)
        error_class = InvalidDataError if is_data_error else ValueError
        raise error_class(f"The formula cannot be applied: {text.restore_names(reason)}") from error
