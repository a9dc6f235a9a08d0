"""Standard errors of a pairwise model, from the logistic regression of each output on the rest.

The Fisher information of all parameters has columns^4 / 4 entries, but that of one regression has
only columns^2. Its inverse gives the variance. One Newton step gives the bias from the penalty, as
in the desparsified lasso: van de Geer, Buehlmann, Ritov and Dezeure, Annals of Statistics 42
(2014), 1166-1202. Row i of each matrix here belongs to the regression of column i, with its
intercept on the diagonal.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import lambertw

from .._bindings.arguments import EncodedStates
from .._memory import require_memory
from .._runtime.chunking import iterate_chunks
from .._types import MISSING, Floats, States
from .optimizers import Penalty
from .parameters import ParameterLayout, WeightBlock
from .row_order import is_count_table
from .rows import WeightedRows
from .session import Session

# A standard error from this many blocks is accurate to a tenth.
_BLOCK_COUNT = 50
# Multiplications (rows x columns^3) for the information matrices, beyond which rows are subsampled.
_MAX_PRODUCTS = 1e11
_MAX_ENTRIES = 1 << 21
# A subsample of this size inflates the variances by about 1 part in 20.
_MIN_ROWS_PER_COLUMN = 20
_IMPUTATION_COUNT = 8
_BURN_IN_SWEEPS = 10
_SWEEPS_PER_IMPUTATION = 4
# The number of standard errors at which an interval matches the likelihood-ratio interval.
_MATCHED_Z_SCORE = 3.0


def estimate_standard_errors(
    session: Session,
    layout: ParameterLayout,
    rows: WeightedRows,
    parameters: Floats,
    penalty: Penalty,
) -> tuple[Floats, Floats]:
    """Return the weights' errors as a matrix, and the biases'; NaN if the session stops first."""
    size, input_count = layout.unit_count, len(layout.inputs)
    is_ordered = len(rows) >= _BLOCK_COUNT and not is_count_table(rows)
    block_count = _BLOCK_COUNT if is_ordered else 1
    session.settings.update(error_blocks=block_count)
    require_memory(8.0 * (block_count + 10) * size**2, f"errors=True on {size:,} columns")
    regressions = _Regressions(session, layout, parameters)
    influences = regressions.sum_block_scores(rows, block_count)
    # Biases have no penalty but the prior.
    prior_precision = penalty.l2[-1] * rows.total
    variances, steps = np.full((size, size), np.inf), np.zeros((size, size))
    max_rows = max(_MIN_ROWS_PER_COLUMN * size, min(_MAX_PRODUCTS / size**3, _MAX_ENTRIES / size))
    sample = rows.subsample(int(max_rows))
    states, probabilities = regressions.impute(sample.values)
    for column in range(input_count, size):
        if session.should_stop:
            return np.full((size, size), np.nan), np.full(size, np.nan)
        information = _compute_information(states, probabilities, sample.weights, column)
        covariance = np.linalg.inv(information + prior_precision * np.eye(size))
        variances[column] = covariance.diagonal()
        prior_gradient = -prior_precision * regressions.coefficients[column]
        steps[column] = covariance @ (influences[:, column].sum(axis=0) + prior_gradient)
        influences[:, column] = influences[:, column] @ covariance
        session.refresh_progress()

    # A weight between two outputs is in two regressions, and the likelihood uses both.
    is_estimated = regressions.is_estimated
    fractions = is_estimated / np.maximum(1, is_estimated.astype(int) + is_estimated.T)
    variances = np.minimum(variances, variances.T)
    added_precisions = regressions.gather(penalty.l2 * rows.total - prior_precision)
    shrinkages = 1 / (1 + added_precisions * np.nan_to_num(variances, posinf=0))
    mean_influence = influences.mean(axis=0)
    sandwich = sum(_symmetrize(fractions * (block - mean_influence)) ** 2 for block in influences)
    variances = np.maximum(variances, sandwich * block_count / max(1, block_count - 1))
    variances = _correct_for_small_counts(variances, rows)
    mean_squares = variances * shrinkages**2 + _symmetrize(fractions * steps) ** 2
    # The estimated bias may be 0 from sampling noise, so the posterior variance is a lower bound.
    errors = np.sqrt(np.maximum(variances * shrinkages, mean_squares))
    errors[~(is_estimated | is_estimated.T)] = 0
    columns = np.argsort(layout.visible)
    errors = errors[np.ix_(columns, columns)]
    bias_errors = errors.diagonal().copy()
    np.fill_diagonal(errors, 0)
    return errors, bias_errors


def _symmetrize(matrix: Floats) -> Floats:
    return matrix + matrix.T


class _Regressions:
    """Each output's distribution given the other sites."""

    def __init__(self, session: Session, layout: ParameterLayout, parameters: Floats) -> None:
        self._session, self._layout = session, layout
        self._rng = session.create_rng("standard errors")
        self._machine = layout.build_binary_machine(parameters)
        self._outputs = slice(len(layout.inputs), None)
        self.is_estimated = np.zeros((layout.unit_count, layout.unit_count), dtype=bool)
        self.is_estimated[self._outputs] = True
        sites = layout.visible_sites.indices
        self.is_estimated &= (sites[:, None] != sites) | np.eye(len(sites), dtype=bool)
        self.coefficients = self.gather(parameters)

    def gather(self, vector: Floats) -> NDArray[np.float32]:
        """Arrange a value for each parameter as a matrix; 0 for pairs without a link."""
        layout = self._layout
        matrix = WeightBlock(layout, layout.visible, layout.visible).read(vector)
        np.fill_diagonal(matrix, vector[layout.link_count + layout.visible])
        return np.asarray(matrix * self.is_estimated, np.float32)

    def impute(self, rows: States) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return completed rows and each entry's probability, as (imputations, rows, columns)."""
        imputations = self._draw_imputations(rows) if rows.min() == MISSING else [rows]
        states = np.array(imputations, dtype=np.float32)
        intercepts = self.coefficients.diagonal()
        activations = states @ (self.coefficients - np.diag(intercepts)).T + intercepts
        probabilities = self._layout.visible_sites.normalize(activations)[1]
        return states, probabilities.astype(np.float32, copy=False)

    def _draw_imputations(self, rows: States) -> list[States]:
        visible, threads = self._layout.visible, self._session.context.threads
        clamp = EncodedStates(rows.take(np.argsort(visible), axis=1))
        chains = self._machine.chains(len(rows), clamp=clamp, rng=self._rng)
        chains.run(np.ones(_BURN_IN_SWEEPS), threads=threads)
        imputations = []
        for _ in range(_IMPUTATION_COUNT):
            chains.run(np.ones(_SWEEPS_PER_IMPUTATION), threads=threads)
            imputations.append(chains.states[:, visible])
        return imputations

    def sum_block_scores(self, rows: WeightedRows, block_count: int) -> Floats:
        """Return the log-likelihood gradients in each block of consecutive rows."""
        size = self._layout.unit_count
        scores = np.zeros((block_count, size, size))
        edges = np.arange(block_count + 1) * len(rows) // block_count
        for block_scores, (start, stop) in zip(scores, pairwise(edges.tolist()), strict=True):
            for chunk in iterate_chunks(stop - start, size * _IMPUTATION_COUNT):
                if self._session.should_stop:
                    break
                states, probabilities = self.impute(rows.values[start:stop][chunk])
                weights = rows.weights[start:stop][chunk, None] / len(states)
                residuals = ((states - probabilities) * weights).reshape(-1, size)
                products = residuals.T @ states.reshape(-1, size)
                np.fill_diagonal(products, residuals.sum(axis=0))
                block_scores += products * self.is_estimated
        return scores


def _compute_information(
    states: NDArray[np.float32], probabilities: NDArray[np.float32], weights: Floats, column: int
) -> Floats:
    """Return the Fisher information of the regression of `column`."""
    on = probabilities[..., column]
    # With missing entries it is the covariance of the scores, averaged over the imputations.
    scales = np.sqrt(on * (1 - on)) if len(on) == 1 else (states[..., column] - on) / len(on)
    factor = np.einsum("mr,mrc->rc", scales, states).astype(float)
    factor[:, column] = scales.sum(axis=0)
    factor *= np.sqrt(weights)[:, None]
    return np.asarray(factor.T @ factor)


def _correct_for_small_counts(variances: Floats, rows: WeightedRows) -> Floats:
    """Widen the variances by each pair's 2 x 2 table of counts. An empty cell gives infinity."""
    size = len(variances)
    counts = np.zeros((2 * size, 2 * size))
    for chunk in iterate_chunks(len(rows), 2 * size):
        values = rows.values[chunk]
        indicators = np.hstack([values == 0, values == 1]) * np.sqrt(rows.weights[chunk, None])
        counts += indicators.T @ indicators
    cells = counts.reshape(2, size, 2, size)
    # A column's table with itself has only two cells.
    cells[0, range(size), 1, range(size)] = cells[1, range(size), 0, range(size)] = np.inf
    with np.errstate(divide="ignore"):
        inverses = 1 / cells
    # The likelihood of a rare cell's log count is skewed. Its ratio interval extends downwards by
    # the root of x - 1 + exp(-x) = drop, where a Gaussian's would by sqrt(2 drop).
    drop: Floats = np.clip(_MATCHED_Z_SCORE**2 / 2 * inverses.max(axis=(0, 2)), 1e-6, 1e6)
    root = 1 + drop + lambertw(-np.exp(-1 - drop)).real  # type: ignore[call-overload]
    # The marginal log odds ratio has a lower variance than one that is adjusted for other columns.
    widened: Floats = np.maximum(variances, inverses.sum(axis=(0, 2))) * root**2 / (2 * drop)
    return widened
