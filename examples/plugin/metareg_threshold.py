"""An optimizer that metareg finds through this package's entry point."""

from metareg.optimizers import Run, Walk


def threshold(run: Run, slack: float = 0.01) -> None:
    """Threshold accepting: take the best of a few moves, unless it is much worse."""
    walk = Walk(run, run.problem.sample(run.rng, 1)[0])
    while not run.done:
        moves = walk.random_moves(16)
        values = walk.scores(moves)
        if values.min() <= walk.value + slack * abs(walk.value):
            walk.take(moves[values.argmin()])
