"""Beyond the general direction: parts that blocks of domains share, and parts of their own.

Off the diagonal, the inner products are fitted as G[j, k] = a[j] a[k] (1 + Σ θ[c]), where the sum
is over the blocks c that hold both domains. Blocks are a (blocks, domains) array of booleans.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.linalg import solve_triangular
from scipy.optimize import leastsq

from truth_spectrum.analysis.spectrum_general import LEVEL, POWER, Finding
from truth_spectrum.analysis.spectrum_gram import DRAWS, Gram

LEAST_FREEDOM = 3
SUSPECT = 1.0  # A block whose t exceeds this is given a direction in the specific test.


def testable(blocks: np.ndarray) -> np.ndarray:
    """Which blocks the cells can tell from the loadings and from the blocks before them.

    A block looks the same as the rest of the domains would, so one that leaves out a single
    domain says nothing, and nor does the second of two that divide the domains between them.
    """
    j, k = np.triu_indices(blocks.shape[1], 1)
    one = np.eye(blocks.shape[1])
    design, kept = one[j] + one[k], np.zeros(len(blocks), bool)
    for index, block in enumerate(blocks):
        wider = np.column_stack([design, block[j] & block[k]])
        distinct = np.linalg.matrix_rank(wider) == wider.shape[1]
        if distinct and len(wider) - wider.shape[1] >= LEAST_FREEDOM:
            design, kept[index] = wider, True
    return kept


@dataclass(frozen=True, eq=False)
class BlockFit:
    """Generalised least squares, in which unrelated parts overlap by chance as noise does.

    `root` is the Cholesky factor of the cells' covariance up to a scale, and `values` are the
    loadings a followed by each block's θ.
    """

    gram: Gram
    blocks: np.ndarray
    root: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, gram: Gram, blocks: np.ndarray) -> BlockFit:
        # The weights come from a fit without blocks, or a lucky block would raise its own.
        evenly = _root(gram, np.ones(len(gram)))
        a = cls(gram, blocks[:0], evenly, np.sqrt(gram.signal / 2))._solved().values
        unshared = np.maximum(gram.signal - a**2, 0) + gram.noise.diagonal()
        return cls(gram, blocks, _root(gram, unshared), np.pad(a, (0, len(blocks))))._solved()

    @property
    def freedom(self) -> int:
        return max(len(self.root) - len(self.values), 0)

    @cached_property
    def misfit(self) -> float:
        return float(np.sum(self._residuals(self.values) ** 2))

    @property
    def scale(self) -> float:
        """How much more the cells stray than parts shaped like the noise would make them."""
        return self.misfit / self.freedom if self.freedom else 1.0

    def only(self, keep: np.ndarray) -> BlockFit:
        """Fitted again with the blocks at which `keep` is true, and the same weights."""
        a, theta = np.split(self.values, [len(self.gram)])
        return BlockFit(self.gram, self.blocks[keep], self.root, np.r_[a, theta[keep]])._solved()

    def t(self, block: int, scale: float) -> float:
        """The signed root of F, which unlike θ over its error does not fade as θ grows."""
        index, without = len(self.gram) + block, self.only(np.arange(len(self.blocks)) != block)
        t = np.sign(self.values[index]) * np.sqrt(max(without.misfit - self.misfit, 0) / scale)
        # Wilson and Hilferty's cube root takes the skew out.
        skew = max(self._skew(index), 1e-6)
        return 6 / skew * (np.cbrt(1 + skew * t / 2) - 1) + skew / 6

    def _skew(self, index: int) -> float:
        """Two directions that lean towards a third by chance also lean towards each other."""
        j, k = np.triu_indices(len(self.gram), 1)
        weights = np.zeros_like(self.gram.cells)
        weights[j, k] = weights[k, j] = self.response[index] / np.linalg.norm(self.response[index])
        return np.trace(weights @ weights @ weights) * np.sqrt(self.gram.overlap[j, k].mean())

    @cached_property
    def response(self) -> np.ndarray:
        """(values, cells): how the fit moves with the whitened cells."""
        return np.linalg.pinv(self._slopes(self.values), rtol=1e-8)

    def _solved(self) -> BlockFit:
        # A faint pull to the start settles what the cells leave open, as with only two domains.
        pull = 1e-4 * np.eye(len(self.values))
        values, *_ = leastsq(
            lambda v: np.concatenate([self._residuals(v), pull @ (v - self.values)]),
            self.values,
            Dfun=lambda v: np.vstack([self._slopes(v), pull]),
            full_output=True,
        )
        return BlockFit(self.gram, self.blocks, self.root, values)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, ...]:
        j, k = np.triu_indices(len(self.gram), 1)
        whiten = solve_triangular(self.root, np.eye(len(j)), lower=True)
        return j, k, (self.blocks[:, j] & self.blocks[:, k]).T, whiten

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        j, k, within, whiten = self._layout
        a, theta = values[: len(self.gram)], values[len(self.gram) :]
        return whiten @ (a[j] * a[k] * (1 + within @ theta) - self.gram.cells[j, k])

    def _slopes(self, values: np.ndarray) -> np.ndarray:
        j, k, within, whiten = self._layout
        a, theta, one = values[: len(self.gram)], values[len(self.gram) :], np.eye(len(self.gram))
        by_loading = (one[j] * a[k, None] + one[k] * a[j, None]) * (1 + within @ theta)[:, None]
        return whiten @ np.hstack([by_loading, (a[j] * a[k])[:, None] * within])


def _root(gram: Gram, unshared: np.ndarray) -> np.ndarray:
    """For domains with these squared lengths of noise and own part together."""
    j, k = np.triu_indices(len(gram), 1)
    # Shared groups correlate the cells. The 0.99 keeps two copies of one domain apart.
    moments = 0.99 * gram.noise
    np.fill_diagonal(moments, unshared)
    paired = moments[j][:, j] * moments[k][:, k] + moments[j][:, k] * moments[k][:, j]
    spread = np.sqrt(gram.overlap[j, k])
    return np.linalg.cholesky(paired * np.outer(spread, spread))


class Shares:
    """The fit's parts, and draws of them under sampling error and chance overlap.

    Every array has the estimate first and then the draws.
    """

    def __init__(self, fit: BlockFit, seed: int) -> None:
        gram, random = fit.gram, np.random.default_rng([seed, 2])
        # The scale is itself an estimate, which makes the draws Student's rather than normal.
        doubt = fit.freedom / random.chisquare(fit.freedom, (DRAWS, 1)) if fit.freedom else 1
        chance = random.standard_normal((DRAWS, len(fit.root))) * np.sqrt(fit.scale * doubt)
        moves = np.vstack([np.zeros(len(fit.values)), chance @ fit.response.T])
        a, theta = np.split(fit.values, [len(gram)])
        by_a, by_theta = np.split(moves, [len(gram)], axis=1)
        # Error along the general direction moves the loadings, and leaves no misfit.
        by_a[1:] += gram.crossed @ a / (a @ a)
        self.blocks = fit.blocks
        self.general = a**2 + 2 * a * by_a
        self.by_block = fit.blocks * (
            theta[:, None] * self.general[:, None] + by_theta[..., None] * a**2
        )
        lengths = np.vstack([np.zeros(len(gram)), gram.linear.diagonal(axis1=1, axis2=2)])
        self.total = gram.cells.diagonal() + lengths

    def of_domains(self) -> np.ndarray:
        """(3 parts, share low high, domains). A domain's three shares add up to 1."""
        intermediate = self.by_block.sum(1)
        common = _ratio(self.general + intermediate, self.total)
        between = np.minimum(_ratio(intermediate, self.total), common)
        return np.array([_interval(part) for part in (common - between, between, 1 - common)])

    def of_block(self, block: int) -> np.ndarray:
        members = self.total @ self.blocks[block]
        return _interval(_ratio(self.by_block[:, block].sum(1), members))

    def within(self, block: int) -> np.ndarray:
        """What the block's members share in any block, this one or one that overlaps it."""
        members = self.blocks[block]
        return _interval(_ratio(self.by_block.sum(1) @ members, self.total @ members))

    def specific(self) -> np.ndarray:
        common = self.general + self.by_block.sum(1)
        return _interval(1 - _ratio(common.sum(1), self.total.sum(1)))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Within [0, 1], and unknown where noise has swallowed the whole."""
    return np.clip(part / np.where(whole > 0, whole, np.nan), 0, 1)


def _interval(shares: np.ndarray) -> np.ndarray:
    """Unknown draws count against both bounds."""
    estimate, draws = shares[0], shares[1:]
    least, most = np.nan_to_num(draws, nan=0), np.nan_to_num(draws, nan=1)
    # Nested and unannotated, these calls take mypy minutes.
    low: np.ndarray = np.quantile(least, LEVEL / 2, axis=0)
    high: np.ndarray = np.quantile(most, 1 - LEVEL / 2, axis=0)
    low, high = np.fmin(low, estimate), np.fmax(high, estimate)
    return np.array([estimate, low, high])


def block_test(fit: BlockFit, shares: Shares, block: int) -> Finding:
    """Whether this block adds to the others."""
    t, p, detectable = _raised(fit, fit, block)
    share, low, high = shares.of_block(block)
    return Finding(t, p, share, low, high, detectable)


def intermediate_test(fit: BlockFit, shares: Shares) -> Finding:
    """Whether any block adds to the general direction. Each is tried alone, since fitted together
    a block and one inside it take the evidence from each other."""
    each = np.eye(len(fit.blocks), dtype=bool)
    t, p, detectable = np.transpose([_raised(fit, fit.only(keep), 0) for keep in each])
    share, low, high = np.max([shares.within(block) for block in range(len(each))], axis=0)
    return Finding(t.max(), p.min(), share, low, high, detectable.max())


def _raised(whole: BlockFit, tried: BlockFit, block: int) -> tuple[float, float, float]:
    """t, its one-sided p with Bonferroni's correction, and the detectable share."""
    t, tests, domains = tried.t(block, whole.scale), len(whole.blocks), len(whole.gram)
    error = np.sqrt(whole.scale) * np.linalg.norm(tried.response[domains + block])
    needed = stats.t.isf(LEVEL / tests, whole.freedom) + stats.t.ppf(POWER, whole.freedom)
    members = tried.blocks[block]
    general = tried.values[:domains] ** 2 @ members / max(whole.gram.signal @ members, 1e-12)
    return t, min(tests * stats.t.sf(t, whole.freedom), 1), min(needed * error * general, 1)


def specific_test(gram: Gram, shares: Shares, directions: int) -> Finding:
    """Whether the differences span more than this many directions.

    With each domain's noise scaled to 1, the eigenvalues past the first `directions` add up to no
    more than noise alone gives outside the true directions, whatever their loadings. So the test
    needs no fit, and errs towards finding nothing.
    """
    if directions >= len(gram):
        return Finding(note="the blocks could account for every domain's direction")
    spread = np.sqrt(gram.noise.diagonal())
    trailing = np.linalg.eigh(gram.cells / np.outer(spread, spread))[1][:, :-directions]
    weights = trailing @ trailing.T / np.outer(spread, spread)
    null = np.tensordot(gram.quadratic, weights)
    z = np.sum(gram.cells * weights) / null.std()
    # Noise with few effective dimensions gives a long right tail, as χ² has.
    skew = max(stats.skew(null), 0)
    needed = stats.pearson3.isf(LEVEL, skew) + stats.norm.ppf(POWER)
    detectable = needed * null.std() / max(weights.diagonal() @ gram.signal, 1e-12)
    share, low, high = shares.specific()
    return Finding(z, stats.pearson3.sf(z, skew), share, low, high, min(detectable, 1))
