"""The exact solution of a matrix game in which the row player minimises."""

import numpy as np

_RANGE = 1e6  # the solver's tolerances cannot tell losses apart over a wider range than about this


def equilibrium(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both players' strategies at a Nash equilibrium. Losses must be finite and not negative."""
    worst, best = losses.max(axis=1), losses.min(axis=0)
    ceiling = worst.min()
    if ceiling == best.max():  # a saddle point; equally good actions share the probability
        rows, columns = worst == ceiling, best == ceiling
        return rows / rows.sum(), columns / columns.sum()

    from scipy.optimize import linprog  # slow to import, and only this solver needs it

    scaled = np.minimum(losses / ceiling, _RANGE) + 1
    # With positive losses the strategy is x / Σx, for the largest Σx that keeps every column's loss at most 1.
    solution = linprog(-np.ones(len(scaled)), A_ub=scaled.T, b_ub=np.ones(scaled.shape[1]))
    if not solution.success:
        raise ArithmeticError(f"could not solve the game {losses.tolist()}: {solution.message}")
    rows, columns = np.maximum(solution.x, 0), np.maximum(-solution.ineqlin.marginals, 0)
    return rows / rows.sum(), columns / columns.sum()


def exploitability(losses: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> float:
    """What the two players together could gain by deviating; zero exactly at an equilibrium."""
    return float((rows @ losses).max() - (losses @ columns).min())
