"""The genetic algorithm of Alma (2013): DEAP's textbook operators with the paper's settings."""

from deap import base, tools

from metareg.optimizers.blackbox.deap_ga import SELECTIONS
from metareg.optimizers.bridges.deap import evolve_population
from metareg.optimizers.initialization import Initializer
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.checks import check_choice, check_number


@register("alma-ga")
def alma_ga(
    run: Run,
    pop_size: int = 40,
    elites: int = 2,
    selection: str = "rank",
    crossover: float = 1.0,
    mutation: float | None = 0.01,
    generations: int | None = 250,
    init: str = "random",
) -> None:
    """The genetic algorithm of Alma (2013), with the paper's settings.

    Each generation keeps its elites and breeds the rest by uniform crossover and bit flips.
    Children are repaired to be feasible. Unlike ``deap-ga``, it keeps duplicates and never
    restarts.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 40
        The size of the population.
    elites : int, default 2
        The best individuals, which survive unchanged.
    selection : {"rank", "tournament"}, default "rank"
        Stochastic universal sampling on 1/√rank, or tournaments of three.
    crossover : float, default 1
        The probability that two parents are crossed.
    mutation : float or None, default 0.01
        The probability of flipping each bit. None means one over the number of bits.
    generations : int or None, default 250
        The number of generations. With None, the budget ends the search.
    init : {"random", "screened"}, default "random"
        How the search begins. See `find_screened_start`.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> minimize(problem, "alma-ga", generations=2).n_evals
    116
    """
    check_choice("selection", selection, SELECTIONS)
    crossover = check_number("crossover", crossover, 0, 1)
    mutation = 1 / run.problem.n_var if mutation is None else mutation
    toolbox = base.Toolbox()
    toolbox.register("select", SELECTIONS[selection])
    toolbox.register("mate", tools.cxUniform, indpb=0.5)
    toolbox.register("mutate", tools.mutFlipBit, indpb=check_number("mutation", mutation, 0, 1))
    evolve_population(
        Initializer(run, init), toolbox, pop_size, crossover, 1.0, elites, generations
    )
