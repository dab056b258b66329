"""The `metareg compare` command."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from metareg import datasets
from metareg.cli.arguments import MODEL_COLUMNS, PROBLEM_SETTINGS, READ_OPTIONS, get_given_options
from metareg.cli.inputs import (
    check_output_paths,
    load_plugins,
    parse_spec,
    read_file,
    read_model_data,
)
from metareg.cli.report import REPORT_FILES, write_report_files
from metareg.problems.registry import build_problem, needs_response
from metareg.study import Study, compare, load
from metareg.study.optimizer_specs import resolve_optimizers
from metareg.study.study_file import check_settings, find_shipped_study, read_study
from metareg.study.suites.comparison import SuiteStudy
from metareg.study.suites.suite import list_suites
from metareg.support.errors import format_option
from metareg.support.families import FAMILIES
from metareg.support.pages import format_list
from metareg.tables import Data
lazy from metareg.study import compare_methods

DEFAULT_OPTIMIZERS = ["auto", "deap-ga", "pymoo-ga", "sa", "random"]
DEFAULT_MULTI_OBJECTIVE_OPTIMIZERS = ["auto", "nsga2", "sms-emoa", "moead", "spea2", "random"]
_MODEL_OPTIONS = ("family", *MODEL_COLUMNS)
_PROBLEM_OPTIONS = (*PROBLEM_SETTINGS, "objectives", *_MODEL_OPTIONS)
_OPTIMIZER_OPTIONS = ("optimizers", "evals", "seconds", "seeds")
_METHOD_OPTIONS = ("methods", "replications", "folds", "trim")
_EXECUTION_OPTIONS = ("jobs", "scheduler", "out", "retry_failed", "replace", "shard")


def run(options: Namespace) -> None:
    """Run the study of a TOML file or a table, print its overview, and store it in --out."""
    if options.shard and not options.out:
        raise ValueError("--shard needs --out, a separate directory for this shard.")
    if options.out:
        check_output_paths(
            [options.file, *options.plugin], [Path(options.out, name) for name in REPORT_FILES]
        )
    load_plugins(options.plugin)
    arguments = _read_arguments(options)
    arguments |= get_given_options(options, *_EXECUTION_OPTIONS) | {"progress": not options.quiet}
    result = compare_methods(**arguments) if "methods" in arguments else compare(**arguments)
    new_runs = result.runs[~result.runs.stored] if isinstance(result, SuiteStudy) else result.runs
    failures = new_runs.error[new_runs.error != ""]
    overview = result.overview(with_plot=True) if isinstance(result, Study) else result.overview()
    # Files are written before anything is printed, since a closed pipe ends the command.
    if options.shard:  # Ranks and tests on one shard would be misleading.
        blocks = [
            f"Shard {options.shard[0]} of {options.shard[1]} is stored in {options.out}: "
            f"{len(result.runs):,} runs, {len(failures):,} failed. "
            "Combine the shards with metareg merge."
        ]
    elif options.out:
        stored = load(options.out)  # Earlier commands may have stored more runs.
        note = write_report_files(
            result if len(stored.runs) == len(result.runs) else stored, Path(options.out)
        )
        blocks = [overview, note]
    else:
        note = "Add --out DIR to keep the runs, with a report and full-size plots."
        blocks = [overview, note]
    print(*blocks, sep="\n\n")
    if len(failures) == len(new_runs):
        raise ValueError(f"Every run failed. {failures.iloc[0]}")


def _read_arguments(options: Namespace) -> dict[str, Any]:
    """Return the arguments that define the study, for `compare` or for `compare_methods`."""
    is_file = options.file.lower().endswith(".toml")
    if is_file or (options.methods is None and find_shipped_study(options.file)):
        reason = f"the study file {options.file}, which defines its problems"
        _reject_options(options, ["problem", "target", *READ_OPTIONS, *_PROBLEM_OPTIONS], reason)
        arguments = read_study(options.file)
    elif _is_suite(options.file):
        reason = f"the suite {options.file}, whose problems are frozen"
        names = ["problem", "target", "methods", *READ_OPTIONS, *_PROBLEM_OPTIONS]
        _reject_options(options, names, reason)
        if options.optimizers is None:
            raise ValueError(f"{options.file} needs --optimizers, to compare with its stored runs.")
        arguments = {"problems": options.file}
    elif options.methods is not None:
        arguments = {"datasets": _read_datasets(options), "methods": options.methods}
    else:
        arguments = _build_study_from_table(options)
    if "methods" in arguments:
        names = [*_OPTIMIZER_OPTIONS, "problem", *_PROBLEM_OPTIONS]
        _reject_options(options, names, "a study of methods, whose options follow their names")
        return arguments | get_given_options(options, *_METHOD_OPTIONS)
    _reject_options(options, _METHOD_OPTIONS, "a study of optimizers")
    if get_given_options(options, "evals", "seconds"):
        arguments |= {"evals": None, "seconds": None}
    arguments |= get_given_options(options, *_OPTIMIZER_OPTIONS)
    if options.optimizers is not None:
        for optimizer in resolve_optimizers(options.optimizers).values():
            check_settings(optimizer)
    return arguments


def _is_suite(source: str) -> bool:
    return source.partition(":")[0].casefold() in list_suites() and not os.path.isfile(source)


def _reject_options(options: Namespace, names: Iterable[str], reason: str) -> None:
    for name in get_given_options(options, *names):
        raise ValueError(f"{format_option(name)} cannot be combined with {reason}.")


def _read_datasets(options: Namespace) -> Any:
    """Return the generator that `file` names, such as ``alma:n=30|50``, or else its table."""
    if options.no_intercept:
        raise ValueError("--no-intercept cannot be combined with --methods.")
    if options.file.partition(":")[0] in datasets.GENERATORS and not os.path.exists(options.file):
        return options.file
    data = read_file(options).data()
    name, outliers = _describe_table(options, data)
    return {name: (data.X, data.y, outliers, None)}


def _describe_table(options: Namespace, data: Data) -> tuple[str, list[int] | None]:
    """Print how the table was read, and return its name and any known outliers."""
    built_in = datasets.built_in(options.file)
    print(*data.describe_columns(), file=sys.stderr)
    if not data.used.all():
        print(
            f"Excluded for missing values: {format_list(data.labels[~data.used])}.", file=sys.stderr
        )
    name = "input" if options.file == "-" else built_in or Path(options.file).name.partition(".")[0]
    return name, datasets.KNOWN_OUTLIERS.get(built_in or "")


def _parse_problems(options: Namespace) -> dict[str, tuple[str, dict[str, Any]]]:
    """Return each problem's name and settings, by its label."""
    settings = get_given_options(options, *PROBLEM_SETTINGS, "objectives")
    default = "lts" if options.objectives is None else "pareto-lts"
    if options.family in FAMILIES:
        default, settings["family"] = "trimmed-likelihood", options.family
    problems = {}
    for text in options.problem or [default]:
        name, problem_settings = parse_spec("--problem", text, settings, _MODEL_OPTIONS)
        if name == "trimmed-likelihood" and "family" not in settings:
            raise ValueError(f"--problem {name} needs --family binomial or --family poisson.")
        problems[name + text[len(name) :]] = name, problem_settings
    return problems


def _read_problem_data(options: Namespace, names: list[str]) -> tuple[Data, dict[str, Any]]:
    """Read the table for the named problems, and their arguments that have a value for each row."""
    needs_predictors = set(names) != {"indicator-saturation"}
    if not get_given_options(options, *_MODEL_OPTIONS):
        needs_target = any(map(needs_response, names))
        table = read_file(options, needs_target=needs_target, needs_predictors=needs_predictors)
        return table.data(not options.no_intercept), {}
    columns = get_given_options(options, *MODEL_COLUMNS)
    data, inputs = read_model_data(options, columns, needs_predictors)
    fields = inputs.task_fields
    if inputs.weights is not None:  # A fit divides them by their median, but a problem does not.
        fields["weights"] = inputs.weights * inputs.unit
    return data, {kind: fields[kind] for kind in columns if fields[kind] is not None}


def _build_study_from_table(options: Namespace) -> dict[str, Any]:
    specs, problems = _parse_problems(options), {}
    data, arguments = _read_problem_data(options, [name for name, _ in specs.values()])
    table_name, outliers = _describe_table(options, data)
    if not data.fit_intercept:
        arguments["fit_intercept"] = False
    for label, (name, settings) in specs.items():
        problem = problems[f"{table_name}-{label}"] = build_problem(
            name, data.X, data.y, settings | arguments
        )
        problem.set_truth(outliers)
    optimizers = DEFAULT_OPTIMIZERS if problem.n_obj == 1 else DEFAULT_MULTI_OBJECTIVE_OPTIMIZERS
    return {"problems": problems, "optimizers": optimizers}
