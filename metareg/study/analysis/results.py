"""The runs of a study as tables: summaries, running times and tests."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from metareg.optimizers.logbook import build_log_table
from metareg.study.analysis import columns, fronts, groups, measures, statistics
from metareg.study.analysis.study_measure import StudyMeasure, create_measure
from metareg.study.analysis.truncation import truncate_records
from metareg.study.indicators import JointFront
from metareg.study.records import FAILED, Key, Record
from metareg.study.storage.manifest import Manifest
from metareg.support.checks import check_choice, check_integer, check_number, resolve_selection

TRUTH_COLUMNS = ["masking", "swamping", "coefficient_error"]


class StudyResults:
    """The runs of a study and their tables. `Study` adds the plots, pages and exports."""

    #: The clocks that all runs have, with their labels, and sentences that end the conclusion.
    clocks: dict[str, str] = measures.CLOCK_LABELS
    notes: Sequence[str] = ()

    def __init__(
        self, manifest: Manifest, records: Iterable[Record], whole: StudyResults | None = None
    ) -> None:
        self.manifest = manifest
        problems, optimizers = (
            {name: index for index, name in enumerate(manifest[part])}
            for part in ("problems", "optimizers")
        )
        ordered = sorted(
            records, key=lambda r: (problems[r.problem], optimizers[r.optimizer], r.seed)
        )
        self.problems = list(dict.fromkeys(run.problem for run in ordered))
        self.optimizers = sorted({run.optimizer for run in ordered}, key=optimizers.__getitem__)
        self.measure: StudyMeasure = whole.measure if whole else create_measure(manifest, ordered)
        self.fronts: dict[str, JointFront] = self._select_entries(self.measure.fronts)
        ordered = [
            run
            if whole and not math.isnan(getattr(run, self.measure.name))
            else self.measure.score_run(run)
            for run in ordered
        ]
        self.records: dict[tuple[str, str], list[Record]] = {}
        for record in ordered:
            self.records.setdefault((record.problem, record.optimizer), []).append(record)
        references = whole or self.measure.find_references(manifest, ordered)
        self.best: dict[str, float] = self._select_entries(references.best)
        self.gap_references: dict[str, measures.GapReference] = self._select_entries(
            references.gap_references
        )
        self.reference: dict[str, str] = self._select_entries(references.reference)
        self.lower_bounds: dict[str, float] = self._select_entries(references.lower_bounds)
        self.violated_bounds: dict[str, float] = self._select_entries(references.violated_bounds)
        names = [*Key._fields, *self.measure.worst_values, "n_evals", "seconds", "stop_reason"]
        runs = pd.DataFrame({name: [getattr(each, name) for each in ordered] for name in names})
        runs["gap"] = [
            gap
            for (problem, _), cell in self.records.items()
            for gap in measures.compute_gaps(
                [run.objective for run in cell], self.gap_references[problem]
            )
        ]
        for name in ("structured", *TRUTH_COLUMNS, "error"):
            runs[name] = [getattr(each, name) for each in ordered]
        self.refusals = [key for key, cell in self.records.items() if all(r.refused for r in cell)]
        runs["reference"] = runs.problem.map(self.reference)
        if any(each.lower_bound > -math.inf for each in ordered):
            runs["lower_bound"] = [each.lower_bound for each in ordered]
        runs = runs.drop(columns=[name for name in TRUTH_COLUMNS if runs[name].isna().all()])
        features = columns.build_feature_table(manifest)
        options = columns.build_option_table(manifest, features.columns)
        self.features = features.loc[self.problems].dropna(axis=1, how="all")
        self.options = options.loc[self.optimizers].dropna(axis=1, how="all")
        self.runs = columns.join_features_and_options(runs, self.features, self.options)
        # Format 1 stored only this fraction where h is fixed.
        if any(math.isnan(r.swamping) and not math.isnan(r.good_set_aside) for r in ordered):
            self.runs["good_set_aside"] = [each.good_set_aside for each in ordered]

    def _select_entries[T](self, by_problem: Mapping[str, T]) -> dict[str, T]:
        return {name: by_problem[name] for name in self.problems if name in by_problem}

    @cached_property
    def logs(self) -> pd.DataFrame:
        """A row for each call of `Run.log`: the run, `evals`, `seconds` and the values given.

        The `features` and `options` follow. One named like a logged value gets its prefix.
        """
        runs = [run for cell in self.records.values() for run in cell if run.logged]
        keys = pd.DataFrame([run.key for run in runs], columns=Key._fields)
        keys = keys.loc[keys.index.repeat([len(run.logged["evals"]) for run in runs])]
        logs = keys.reset_index(drop=True).join(build_log_table([run.logged for run in runs]))
        return columns.join_features_and_options(logs, self.features, self.options)

    def structured(self, optimizer: str, problem: str | None = None) -> bool:
        """Return whether an optimizer used the regression's structure, unlike a black box.

        Parameters
        ----------
        optimizer : str
            Its name in the study.
        problem : str, optional
            The problem to check. By default all.

        Returns
        -------
        bool
            False if all its runs saw only objective values.
        """
        problems = self.problems if problem is None else [problem]
        return any(run.structured for p in problems for run in self.records.get((p, optimizer), []))

    def label(self, optimizer: str, problem: str | None = None) -> str:
        """Return an optimizer's name as tables and plots show it.

        Parameters
        ----------
        optimizer : str
            Its name in the study.
        problem : str, optional
            The problem that the label is for. By default all.

        Returns
        -------
        str
            The name, with † if the optimizer is `structured` there.
        """
        return optimizer + " †" * self.structured(optimizer, problem)

    def record(self, problem: str, optimizer: str, seed: int) -> Record:
        """Look up one run.

        Parameters
        ----------
        problem, optimizer : str
            Their names in the study.
        seed : int
            The run's seed.

        Returns
        -------
        Record
            The run, with its `trace`, and as `bits` the indices where its best mask is True.
            With several objectives, its `front` has the `values` and `masks` instead.
        """
        check_choice("problem", problem, self.problems)
        check_choice("optimizer", optimizer, self.optimizers)
        by_seed = {run.seed: run for run in self.records.get((problem, optimizer), [])}
        check_choice("seed", seed, by_seed)
        return by_seed[seed]

    @cached_property
    def _ranked_runs(self) -> pd.DataFrame:
        """The runs with `run_rank`, their rank on the problem. Gaps equal to 9 decimals tie."""
        sort_key = np.log1p(self.runs.gap).round(9).clip(upper=1e3) + (
            self.runs.stop_reason == FAILED
        )
        refused = pd.MultiIndex.from_frame(self.runs[["problem", "optimizer"]]).isin(self.refusals)
        run_rank = (sort_key + refused).groupby(self.runs.problem).rank()
        return self.runs.assign(run_rank=run_rank, refused=refused)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        rows = []
        for (problem, optimizer), runs in self._ranked_runs.groupby(
            ["problem", "optimizer"], sort=False
        ):
            runs = runs.fillna(dict(self.measure.worst_values))
            values, gap = runs[self.measure.name], runs.gap.to_numpy()
            median, low, high = measures.compute_median_interval(values)
            rows.append(
                {
                    "problem": problem,
                    "optimizer": optimizer,
                    "structured": self.structured(optimizer, problem),
                    "rank": runs.run_rank.mean(),
                    "runs": len(runs),
                    "failed": int((runs.stop_reason == FAILED).sum()),
                    "best": self.measure.select_best(values),
                    "median": median,
                    "median_low": low,
                    "median_high": high,
                    "median_gap": measures.compute_median(gap),
                    "success_rate": np.mean(gap <= measures.SUCCESS_GAP),
                    "n_evals": runs.n_evals.median(),
                    "seconds": runs.seconds.median(),
                    "ended_early": sum(
                        measures.has_ended_early(run, self.manifest["budget"])
                        for run in self.records[str(problem), str(optimizer)]
                    ),
                    "refused": runs.refused.all(),
                    "reference": self.reference[problem],
                }
                | {name: runs[name].median() for name in self.measure.median_columns}
                | {name: runs[name].mean() for name in TRUTH_COLUMNS if name in runs}
            )
        table = pd.DataFrame(rows)
        table["rank"] = table.groupby("problem")["rank"].rank(method="min").astype(int)
        order = np.lexsort([table["rank"], table.problem.factorize()[0]])
        return table.iloc[order].reset_index(drop=True)

    def summary(self, by: str | Iterable[str] | None = None) -> pd.DataFrame:
        """Summarise the results at the full budget.

        Parameters
        ----------
        by : str or iterable of str, optional
            Columns of `features` or `options` to group by, in place of the problem.
            ``"optimizer"`` pools all problems.

        Returns
        -------
        DataFrame
            A row for each problem and optimizer, the best first. `median_low` and `median_high`
            bound the median's 95% interval. `n_evals` and `seconds` are medians. `ended_early`
            counts the runs that stopped by themselves with over 5% of the budget left, `refused`
            is whether the optimizer refused the problem, and `reference` what gaps are measured
            against. With several objectives, `best` and `median` are hypervolumes, and the columns
            `hypervolume` and `igd_plus` have medians, in which a failed run is worst.

            With `by`, a row for each group and optimizer. `mean_rank`, `success_rate`, `masking`,
            `swamping` and `coefficient_error` are means over the group's `problems`, and the last
            three have standard errors, such as `masking_se`. Medians are over its runs.
        """
        if by is None:
            return self._summary.copy()
        names = [by] if isinstance(by, str) else list(by)
        for name in names:
            check_choice("column", name, [*self.features, *self.options, "problem", "optimizer"])
        return groups.summarise_groups(
            self._ranked_runs, names, [name for name in TRUTH_COLUMNS if name in self.runs]
        )

    def ert(self, gap: float = measures.SUCCESS_GAP) -> pd.DataFrame:
        """Compute the expected running time (ERT) to reach a target, restarting as needed.

        The ERT is the cost of all runs until they reach the target or end, divided by the number
        that reach it. It is infinite if none does.

        Parameters
        ----------
        gap : float, default 1e-6
            The target, as a gap to the best value.

        Returns
        -------
        DataFrame
            `success_rate`, `ert_evals` and `ert_seconds` for each problem and optimizer, and the
            `reference` that the gap is measured against.
        """
        table, gap = (
            self._summary[["problem", "optimizer", "structured"]].copy(),
            check_number("gap", gap),
        )
        cells = [(self.records[p, o], self.gap_references[p]) for p, o, _ in table.to_numpy()]
        table["success_rate"] = [
            np.mean(measures.compute_gaps([run.objective for run in runs], reference) <= gap)
            for runs, reference in cells
        ]
        for by in measures.CLOCK_LABELS:
            table[f"ert_{by}"] = [
                measures.compute_expected_running_time(*each, gap, by) for each in cells
            ]
        return table.assign(reference=self._summary.reference)

    def moments(self, by: str, count: int = 100) -> Any:
        """Make a log-spaced time axis, from the first evaluation to the end of the longest run.

        Parameters
        ----------
        by : {"evals", "seconds"}
            Whether time is measured in evaluations or in seconds.
        count : int, default 100
            The number of points.

        Returns
        -------
        ndarray
            The evaluation counts or times.
        """
        check_choice("clock", by, measures.CLOCK_LABELS)
        runs = [run for cell in self.records.values() for run in cell if len(run.trace)]
        first = max(min((run.trace[by][0] for run in runs), default=1), 1e-5)
        return np.geomspace(
            first, measures.get_used_budgets(runs, by).max(initial=2 * first) * (1 + 1e-12), count
        )

    def ecdf(self, by: str = "evals", targets: Any = measures.TARGET_GAPS) -> pd.DataFrame:
        """Compute the empirical distribution function of the times to reach target gaps.

        Parameters
        ----------
        by : {"evals", "seconds"}, default "evals"
            Whether time is measured in evaluations or in seconds.
        targets : array-like, optional
            The target gaps. By default 13, log-spaced from 1 to 1e-6.

        Returns
        -------
        DataFrame
            The fraction of (run, target) pairs reached, with a row for each time and a column for
            each optimizer.
        """
        time_grid, times = self.moments(by), {name: [] for name in self.optimizers}  # type: ignore[var-annotated]
        for (problem, optimizer), runs in self.records.items():
            times[optimizer].append(
                measures.compute_hitting_times(runs, self.gap_references[problem], targets, by)
            )
        pooled = {name: np.sort(np.vstack(each), axis=None) for name, each in times.items()}
        fractions = {k: v.searchsorted(time_grid, side="right") / len(v) for k, v in pooled.items()}
        return pd.DataFrame(fractions, pd.Index(time_grid, name=by))

    def indicators(self, by: str = "evals", count: int = 30) -> pd.DataFrame:
        """Compute each run's hypervolume and IGD+ over time, in a study of several objectives.

        Parameters
        ----------
        by : {"evals", "seconds"}, default "evals"
            Whether time is measured in evaluations or in seconds.
        count : int, default 30
            The number of log-spaced times. Evaluation counts that round alike are merged.

        Returns
        -------
        DataFrame
            A row for each run and time, with the `hypervolume` and `igd_plus` of all the points
            scored until then. A run keeps its last values after its end, and a failed one has NaN.
        """
        if not self.fronts:
            raise ValueError("The hypervolume and IGD+ need problems with several objectives.")
        time_grid = self.moments(by, check_integer("count", count, 2))
        time_grid = np.unique(time_grid.round().astype(int)) if by == "evals" else time_grid
        curves = [
            fronts.compute_indicator_curves(run, self.fronts[run.problem], time_grid, by)
            for cell in self.records.values()
            for run in cell
        ]
        keys = self.runs[list(Key._fields)].merge(pd.DataFrame({by: time_grid}), how="cross")
        return keys.join(pd.DataFrame(np.vstack(curves), columns=fronts.INDICATORS))

    @cached_property
    def _tests(self) -> pd.DataFrame:
        return statistics.run_pairwise_tests(self._ranked_runs)

    def tests(self, control: str | None = None) -> pd.DataFrame:
        """Compare pairs of optimizers on each problem by a Mann-Whitney permutation test.

        Parameters
        ----------
        control : str, optional
            Test only this optimizer against each other one, which needs less correction. It is
            then `optimizer` in every row, and its verdict may be "worse". By default all pairs.

        Returns
        -------
        DataFrame
            A row for each pair, with its `verdict`. `p_holm` has Holm's correction within the
            problem. `a12` is Vargha and Delaney's effect size: the chance that a run of `optimizer`
            beats one of `other`, with ties as halves. A pair is not tested if either refused the
            problem.
        """
        if control is None:
            return self._tests.copy()
        check_choice("control", control, self.optimizers)
        return statistics.run_control_tests(self._ranked_runs, control)

    @cached_property
    def _ranks(self) -> pd.DataFrame:
        return statistics.rank_by_problem(self._ranked_runs)

    def ranks(self) -> pd.DataFrame:
        """Rank the optimizers on each problem, as `friedman` compares them.

        An optimizer that refused a problem is left out. If fewer than two would remain, the refused
        problems are left out instead.

        Returns
        -------
        DataFrame
            A column for each optimizer, and a row for each problem that all of them have run. Ties
            share their mean rank.
        """
        return self._ranks.copy()

    @cached_property
    def _friedman(self) -> statistics.Friedman:
        return statistics.compare_across_problems(self._ranks)

    def friedman(self, control: str | None = None) -> statistics.Friedman:
        """Compare the optimizers' `ranks` across problems, by Friedman's permutation test.

        Parameters
        ----------
        control : str, optional
            Make the sign tests only of this optimizer against each other one. Other pairs get NaN.

        Returns
        -------
        Friedman
            A named tuple of the mean `ranks`, the number of `problems` ranked, the test's
            `p_value`, and the `pairwise` p-values of sign tests with Holm's correction. With two
            optimizers, Friedman's test is the sign test.
        """
        if control is None:
            return deepcopy(self._friedman)
        check_choice("control", control, self.optimizers)
        if control not in self._ranks:
            raise ValueError(
                f"The control {control!r} refused a problem, so it has no ranks. "
                "Select the problems that it accepts."
            )
        return statistics.compare_across_problems(
            self._ranks, statistics.build_control_selector(control)
        )

    def select(
        self,
        problems: str | Iterable[str] | None = None,
        optimizers: str | Iterable[str] | None = None,
        **values: Any,
    ) -> Self:
        """Restrict the study to some of its problems and optimizers.

        Ranks and tests are recomputed on the selection. Gaps keep the whole study's reference.

        Parameters
        ----------
        problems, optimizers : str or iterable of str, optional
            Their names. By default all.
        **values
            For a column of `features` or `options`, the value or list of values to keep, such as
            ``n=[30, 50]``. An optimizer that has no such option is kept.

        Returns
        -------
        Study
            A new study with those runs.
        """
        problems = resolve_selection("problem", problems, self.problems)
        optimizers = resolve_selection("optimizer", optimizers, self.optimizers)
        for name, selection in values.items():
            check_choice("feature or option", name, [*self.features, *self.options])
            column = (self.features if name in self.features else self.options)[name]
            selected = resolve_selection(name, selection, column.dropna().unique().tolist())
            if name in self.features:
                problems &= set(column.index[column.isin(selected)])
            else:
                optimizers &= set(column.index[column.isin(selected) | column.isna()])
        cells = [runs for (p, o), runs in self.records.items() if p in problems and o in optimizers]
        if not cells:
            raise ValueError(
                f"The study has no run of problems={sorted(problems)} and "
                f"optimizers={sorted(optimizers)}, which the selection leaves."
            )
        return type(self)(self.manifest, [run for runs in cells for run in runs], self)

    def truncate(self, evals: int | None = None, seconds: float | None = None) -> Self:
        """Cut every run at a smaller budget. Gaps keep the whole study's reference.

        An optimizer that plans by its budget, as `sa` does, is shown partway through its schedule.
        A failed run stays failed, and a cut run loses its proof and its `lower_bound`.

        Parameters
        ----------
        evals : int, optional
            The budget of evaluations. A cut run's `seconds` are interpolated from its trace.
        seconds : float, optional
            The budget of time. A cut run's `n_evals` are interpolated from its trace.

        Returns
        -------
        Study
            A new study. Only final masks are stored, so a run that improved later has None as
            its `bits` or its front's `masks`. If any did, the study has no masking, swamping or
            coefficient error.
        """
        limits: dict[str, float] = {}
        if evals is not None:
            limits["evals"] = check_integer("evals", evals, 1)
        if seconds is not None:
            limits["seconds"] = check_number("seconds", seconds)
        if not limits:
            raise ValueError("truncate needs evals or seconds.")
        budget = self.manifest["budget"]
        for name, limit in limits.items():
            if budget[name] is not None and limit > budget[name]:
                raise ValueError(f"{name}={limit} exceeds the study's budget of {budget[name]}.")
        records = truncate_records([run for cell in self.records.values() for run in cell], limits)
        return type(self)(self.manifest | {"budget": budget | limits}, records, self)
