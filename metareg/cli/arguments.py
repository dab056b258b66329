"""The command's arguments. This module has no slow imports, so that --help is fast."""

import argparse
import re
from typing import Any, NoReturn
lazy from importlib.metadata import version

from metareg.support.checks import parse_literal

FILE_HELP = "a file such as CSV, Excel or Parquet, - for standard input, or a data set's name"
READ_OPTIONS = (
    "id",
    "predictors",
    "ignore",
    "factors",
    "missing",
    "sheet",
    "decimal",
    "dates",
    "encoding",
    "delimiter",
    "header_row",
)
MODEL_COLUMNS = ("weights", "offset", "trials")
PROBLEM_SETTINGS = {
    "h": "the number of rows that trimming keeps",
    "ridge": "a ridge penalty, or auto",
    "mu": "ALTSCM's and MLTSCM's weight on conditioning",
    "norm": "ALTSCM's norm: 1, 2 or inf",
    "lam": "the lasso penalty of sparse LTS",
    "kappa": "the criteria's extra cost of an outlier",
    "max_outliers": "the most rows that a criterion may exclude",
    "max_predictors": "the most predictors that joint selection may choose",
}


class _CommandParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"metareg: error: {message}. See {self.prog} --help.\n")


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"metareg {version('metareg')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of the command and its subcommands."""
    root_parser = _CommandParser(
        prog="metareg", description="Regression with outliers and collinearity."
    )
    root_parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    commands = root_parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", epilog=f"Example: {example}"
        )
        subparser.add_argument("--traceback", action="store_true", help="show an error's traceback")
        if name not in ("merge", "report"):
            subparser.add_argument(
                "--plugin", action="append", default=[], metavar="FILE.py",
                help="a Python file that registers optimizers or problems",
            )  # fmt: skip
        return subparser

    _add_fit_arguments(
        add_command("fit", "find the outliers and fit without them", "metareg fit hbk")
    )
    example = "metareg compare hbk --problem altscm --optimizers deap-ga,pymoo-ga,sa"
    _add_compare_arguments(
        add_command("compare", "run optimizers head to head, or compare estimators", example)
    )
    example = "metareg merge part1 part2 --out whole"
    _add_merge_arguments(add_command("merge", "merge stored studies, such as shards", example))
    _add_report_arguments(
        add_command("report", "report on a stored study, or export it", "metareg report results")
    )
    add_command("list", "list the optimizers, problems, methods and data sets", "metareg list")
    return root_parser


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_objectives(text: str) -> tuple[str, ...]:
    return tuple(_parse_names(text.replace("+", ",")))


def _parse_missing_markers(text: str) -> list[str]:
    return re.split(r"(?<!\d),|,(?!\d)", text)  # The comma in -99,9 is a decimal mark.


def _parse_shard(text: str) -> tuple[int, int]:
    try:
        number, count = map(int, text.split("/"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected K/N, such as 2/8, not {text!r}") from None
    return number, count


def _add_table_arguments(subparser: argparse.ArgumentParser) -> None:
    add = subparser.add_argument_group("the table").add_argument
    add("--target", metavar="COLUMN", help="the response")
    add("--id", metavar="COLUMN", help="the rows' names; by default they are numbered from 1")
    add("--predictors", metavar="A,B", help="by default all but ids, names and dates")
    add("--ignore", metavar="A,B", help="columns to exclude")
    add("--factors", metavar="A,B", help="columns whose values are codes for levels")
    add(
        "--missing", type=_parse_missing_markers, action="extend", metavar="A,B",
        help="further markers of a missing value, such as Undetermined",
    )  # fmt: skip
    add("--sheet", help="the workbook's sheet")
    add("--decimal", metavar="MARK", help="the decimal mark, where the file is ambiguous")
    add("--dates", choices=["dmy", "mdy"], help="the order of a date such as 01/02/2024")
    add("--encoding", metavar="NAME", help="such as cp1250 (default: UTF-8, UTF-16 or cp1252)")
    add("--delimiter", metavar="CHAR", help="the character between cells, or tab or space")
    add("--header-row", type=int, metavar="N", help="the header's line from 1, or 0 for no header")
    add("--no-intercept", action="store_true", help="fit through the origin")


def _add_model_arguments(subparser: argparse.ArgumentParser) -> None:
    add = subparser.add_argument_group("the model").add_argument
    add("--family", choices=["gaussian", "binomial", "poisson"], help="the response's distribution")
    add("--trials", metavar="COLUMN", help="the trials of which the response counts the successes")
    add("--weights", metavar="COLUMN", help="the rows' precisions")
    add("--offset", metavar="COLUMN", help="a known part of each linear predictor")


def _add_search_arguments(subparser: argparse.ArgumentParser) -> None:
    add = subparser.add_argument_group("settings, chosen from the data by default").add_argument
    for name, description in PROBLEM_SETTINGS.items():
        add(f"--{name.replace('_', '-')}", type=parse_literal, metavar="X", help=description)
    subparser.add_argument("--evals", type=parse_literal, metavar="N", help="a run's evaluations")
    subparser.add_argument("--seconds", type=float, metavar="S", help="a run's time")


def _add_fit_arguments(subparser: argparse.ArgumentParser) -> None:
    add = subparser.add_argument
    add("file", help=FILE_HELP)
    add(
        "--method", default="auto", metavar="NAME",
        help="a method or problem of metareg list, or name:option=value (default: auto)",
    )  # fmt: skip
    add("--no-reweight", action="store_true", help="give the raw fit to the rows that are kept")
    add("--json", action="store_true", help="print the result as JSON")
    add("--out", metavar="CSV", help="write every row's status, residual, weight and outlying cell")
    add("--report", metavar="HTML", help="write the summary and plots as one page")
    add("--noise", choices=["auto", "normal"], help="the inliers' noise (default: auto, learnt)")
    add("--cov", choices=["robust", "classical", "hac", "ar"], help="the kind of standard errors")
    add("--lags", type=int, metavar="N", help="how far apart rows are correlated, for --cov hac")
    add("--formula", help='in place of --target, such as "log(y) ~ x * g"; it runs as Python')
    add("--steps", action="store_true", help="find level shifts too, in rows in time order")
    add("--cluster", metavar="COLUMN", help="groups of rows whose errors may be correlated")
    add("--keep", type=_parse_names, metavar="ROWS", help="known inliers, such as 3,17")
    add("--drop", type=_parse_names, metavar="ROWS", help="known outliers")
    add("--select", action="store_true", default=None, help="select the predictors too")
    add("--cv", type=int, metavar="FOLDS", help="choose --lam by cross-validation")
    add("--optimizer", metavar="NAME", help="the search (default: auto)")
    add("--seed", type=int, default=0, help="the same seed gives the same fit (default: 0)")
    add("--workers", type=int, metavar="N", help="threads (default: all cores)")
    _add_model_arguments(subparser)
    _add_search_arguments(subparser)
    _add_table_arguments(subparser)


def _add_compare_arguments(subparser: argparse.ArgumentParser) -> None:
    add = subparser.add_argument
    add("file", help=f"a study's TOML file, a shipped study's name, or {FILE_HELP}")
    add(
        "--problem",
        type=_parse_names,
        action="extend",
        metavar="A,B",
        help="names from metareg list, or name:option=value (default: lts)",
    )
    add(
        "--objectives", type=_parse_objectives, metavar="A,B",
        help="two or three for pareto-lts, which is then the default problem, such as rss,psi",
    )  # fmt: skip
    add(
        "--optimizers",
        type=_parse_names,
        action="extend",
        metavar="A,B",
        help="names, or name:option=value",
    )
    add("--seeds", type=int, metavar="N", help="runs of each optimizer (default: 10)")
    add_method_option = subparser.add_argument_group("comparing estimators instead").add_argument
    add_method_option(
        "--methods", type=_parse_names, action="extend", metavar="A,B",
        help="methods of metareg fit or scikit-learn classes, or name:option=value",
    )  # fmt: skip
    add_method_option("--replications", type=int, metavar="N", help="(default: 100)")
    add_method_option("--folds", type=int, metavar="K", help="folds of a table (default: 5)")
    add_method_option(
        "--trim",
        type=float,
        metavar="X",
        help="trimmed fraction of held-out errors (default: 0.25)",
    )
    add("--out", metavar="DIR", help="store the runs, runs.csv and report.html; resume from there")
    add("--retry-failed", action="store_true", help="repeat the runs stored as failed")
    add(
        "--replace",
        type=_parse_names,
        metavar="A,B",
        help="delete and repeat these optimizers' or methods' runs",
    )
    add(
        "--shard",
        type=_parse_shard,
        metavar="K/N",
        help="run shard K of N, from 1; see metareg merge",
    )
    add("--quiet", action="store_true", help="show no progress bar")
    add_exclusive = subparser.add_mutually_exclusive_group().add_argument
    add_exclusive(
        "--jobs", type=int, default=1, metavar="N", help="local processes; -1 for all cores"
    )
    add_exclusive("--scheduler", metavar="ADDRESS", help="a Dask scheduler")
    _add_model_arguments(subparser)
    _add_search_arguments(subparser)
    _add_table_arguments(subparser)


def _add_merge_arguments(subparser: argparse.ArgumentParser) -> None:
    subparser.add_argument(
        "directories", nargs="+", metavar="directory", help="an --out of metareg compare"
    )
    subparser.add_argument(
        "--out", required=True, metavar="DIR", help="the merged study's directory"
    )


def _add_report_arguments(subparser: argparse.ArgumentParser) -> None:
    subparser.add_argument("directory", help="the --out of metareg compare")
    for names in ("--problems", "--datasets"), ("--optimizers", "--methods"):
        subparser.add_argument(*names, action="append", metavar="A,B", help="report on these alone")
    subparser.add_argument(
        "--out",
        metavar="DIR",
        help="the report's directory (default: the study's, except for a selection)",
    )
    subparser.add_argument("--latex", metavar="FILE", help="write the results as a LaTeX table")
    subparser.add_argument("--control", metavar="NAME", help="test this one against the rest")
    subparser.add_argument("--ioh", metavar="DIR", help="write the runs in IOHprofiler's format")


def get_given_options(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the options in `names` that were set on the command line."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}
