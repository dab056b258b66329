"""Adapters that put pymoo's and DEAP's algorithms under a run's budget."""
