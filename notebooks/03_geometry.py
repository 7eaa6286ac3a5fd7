# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Geometry
#
# Can we tell from two probes' directions whether one will do the other's job?
#
# The paper finds that the ordinary cosine between them is a poor guide, but that a cosine weighted
# by the data's covariance predicts transfer almost perfectly. This chapter tests that, and shows
# why it nearly has to be so.

# %% tags=["parameters"]
profile = "quick"  # quick, cpu, paper or a YAML file. It supplies each value left as None.
activations = None  # A folder of saved activations, such as a run's. Then no model is needed.
model = None  # A Hugging Face id or a folder.
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
probe = None  # logistic, difference_of_means, lda, or module:Class.
alpha = None  # The logistic probe's penalty.
seed = None  # It deals the folds.
seeds = None  # How many deals a verdict must survive.
draws = None  # How many bootstrap draws make an interval.
out = None  # The run's folder; by default, one under runs/.

# %% tags=["setup"]
import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, experiment, plots, show
from truth_spectrum.data.domains import BENCHMARKS

results = ts.open_chapter("03_geometry", globals())

# %% [markdown]
# As in [chapter 2](#sec-layer), only one cell needs the model. With saved activations it is
# skipped.

# %% tags=["model", "only-activations"]
if activations is None:
    settings = ts.read_settings(globals())
    reader, sets = experiment.load_model(settings), experiment.load_sets(settings)
    chosen = experiment.choose_layer(reader, sets, settings)
    loaded = experiment.load_domains(reader, sets, settings)
    read = experiment.read_domains(reader, loaded, chosen, settings)
    ts.save_activations(results.path, read, settings.activation_bits)

# %% tags=["analysis"]
acts = ts.load_activations(activations or results.path)
acts = {name: domain for name, domain in acts.items() if name not in BENCHMARKS} or acts
results.describe(acts)
classifier = ts.LogisticProbe(alpha) if probe == "logistic" else ts.named_probe(probe)

# %% [markdown]
# ## The Mahalanobis cosine
#
# For probes $w_A$ and $w_B$, and the covariance $\Sigma$ of the rows that they are tested on,
#
# $$
# \cos_\Sigma(w_A, w_B) = \frac{w_A^\top \Sigma\, w_B}{\sqrt{w_A^\top \Sigma\, w_A}\,\sqrt{w_B^\top
# \Sigma\, w_B}} .
# $$ (eq-mahalanobis)
#
# The numerator is the covariance of the two probes' scores, and the denominator holds their
# standard deviations. So {eq}`eq-mahalanobis` is simply the **correlation of the two scores**.
#
# ## Why it predicts transfer
#
# Take balanced Gaussian classes with a common covariance $S$, whose means differ by $\delta$. A
# probe $w$ separates them by $s = w^\top\delta / \sqrt{w^\top S w}$ standard deviations. The gap
# between an honest score and a deceptive one is then Gaussian, so
#
# $$
# \mathrm{AUROC} = \Phi\left(s / \sqrt{2}\right) .
# $$ (eq-auroc)
#
# The best probe is Fisher's, $f = S^{-1}\delta$, and we call its separation $D$. The total
# covariance is $\Sigma = S + \delta\delta^\top/4$. Scale $w$ so that $w^\top S w = 1$, and then
#
# $$
# \begin{aligned}
# w^\top \Sigma f &= s\left(1 + \tfrac{D^2}{4}\right), \\
# w^\top \Sigma w &= 1 + \tfrac{s^2}{4}, \\
# f^\top \Sigma f &= D^2\left(1 + \tfrac{D^2}{4}\right).
# \end{aligned}
# $$
#
# Putting these into {eq}`eq-mahalanobis` gives
#
# $$
# \cos_\Sigma(w, f) = \frac{s / \sqrt{4 + s^2}}{D / \sqrt{4 + D^2}} .
# $$ (eq-closed-form)
#
# Both the cosine and the AUROC depend on $w$ only through $s$, so for each target they lie on one
# curve. Here $\Phi$ is the normal distribution function. The authors study this question in a
# follow-up paper {cite:p}`followup2026`.
#
# Let us draw that curve in two dimensions, where the noise is long and thin.

# %% tags=["analysis"]
noise, gap = np.array([[4.0, 1.8], [1.8, 1.0]]), np.array([0.0, 1.3])
fisher = np.linalg.solve(noise, gap)
honest = np.arange(20_000) % 2 == 0
x = np.random.default_rng(0).multivariate_normal([0, 0], noise, len(honest)) + np.outer(honest, gap)

# %% [markdown]
# Equation {eq}`eq-mahalanobis` is three lines of code. With the identity in place of $\Sigma$ it is
# the standard cosine. We check it against the library's, which never forms the matrix.


# %% tags=["analysis"]
def cosine(w_a: np.ndarray, w_b: np.ndarray, sigma: np.ndarray) -> float:
    lengths = np.sqrt(w_a @ sigma @ w_a) * np.sqrt(w_b @ sigma @ w_b)
    return w_a @ sigma @ w_b / lengths


assert np.isclose(cosine(gap, fisher, np.cov(x.T)), ts.mahalanobis_cosine(gap, fisher, x))

# %% [markdown]
# Now a probe turns through a full circle. At each angle we take both cosines to Fisher's direction,
# from the population's covariance, and the AUROC on the sample.

# %% tags=["analysis"]
total, sample = noise + np.outer(gap, gap) / 4, analysis.Folded.unpaired(x, honest)
circle = [np.array([np.cos(angle), np.sin(angle)]) for angle in np.linspace(0, 2 * np.pi, 120)]
toy = pd.DataFrame({"auroc": [analysis.auroc(x @ w, sample)[0] for w in circle]})
toy["mahalanobis"] = [cosine(w, fisher, total) for w in circle]
toy["standard"] = [cosine(w, fisher, np.eye(2)) for w in circle]
toy["predicted"] = analysis.predicted_auroc(toy["mahalanobis"], np.sqrt(gap @ fisher))
results.save("geometry_toy", toy.sort_values("mahalanobis"))

# %%
KINDS = {"mahalanobis": "Mahalanobis cosine", "standard": "standard cosine"}


def by_cosine(table: pd.DataFrame) -> pd.DataFrame:
    """Each row twice: once for each kind of cosine."""
    kept = [column for column in table if column not in KINDS]
    return table.rename(columns=KINDS).melt(kept, var_name="kind", value_name="cosine")


if results.has("geometry_toy"):
    toy = results.table("geometry_toy")
    theory = by_cosine(toy.assign(auroc=toy["predicted"])).iloc[: len(toy)]
    show.figure(
        plots.scatter(by_cosine(toy), "cosine", "auroc", by="kind", line=theory, y_label="AUROC"),
        "Sampled AUROC against each cosine to Fisher's direction. The line is the closed form.",
        "Synthetic data.",
    )
    show.numbers(toy_error=(toy["auroc"] - toy["predicted"]).abs().max())

# %% [markdown]
# The closed form is never off by more than {glue:text}`toy_error`. The standard cosine gives a
# loop: two probes at the same angle to Fisher's can have very different AUROCs.
#
# (sec-cosines)=
# ## In the model
#
# Now the probes are those of the last chapter. As in the paper, the three benchmarks are left out,
# so the combined probe is fitted again without them. A cosine and its AUROC are both measured on
# the fold that neither probe saw.


# %% tags=["analysis"]
def fit_probes(domains: dict) -> dict:
    combined = {"combined": analysis.fit_combined(classifier, domains)} if len(domains) > 1 else {}
    return analysis.fit_each(classifier, domains) | combined


folded = analysis.deal(acts, seed, draws)
probes = fit_probes(folded)
measured = analysis.auroc_and_cosines(probes, folded)

# %% [markdown]
# We fit a straight line to the cells off the diagonal, as the paper does. A probe's cosine to
# itself is 1 by definition, so the diagonal would only flatter the fit.

# %% tags=["analysis"]
off_diagonal = measured.where(measured["train"] != measured["test"])
subsets = {"all": off_diagonal, "without the combined probe": off_diagonal.sel(train=list(folded))}
fits = [analysis.line_fits(cells).assign(points=subset) for subset, cells in subsets.items()]
results.save("cosine_fits", pd.concat(fits))

# %% [markdown]
# Equation {eq}`eq-closed-form` also predicts each cell, once $D$ is known. We take $D$ from the
# target's own held-out AUROC.

# %% tags=["analysis"]
values = analysis.point(measured).to_dataset("measure")
separation = analysis.d_prime(analysis.in_domain(values["auroc"])).clip(min=0)
values["predicted"] = analysis.predicted_auroc(values["mahalanobis"], separation)
with_intervals = analysis.summarise(measured.sel(measure="auroc", drop=True))
results.save(
    "cosines", with_intervals.join(values.drop_vars("auroc").to_dataframe(), ["train", "test"])
)

# %%
points, fits = results.table("cosines"), results.table("cosine_fits")
by_target = points.sort_values("test", key=lambda names: names.factorize()[0], kind="stable")
others = by_target.query("train != test")
show.figure(
    plots.scatter(by_cosine(others), "cosine", "auroc", "test", "kind", y_label="transfer AUROC"),
    f"Transfer against each cosine, for {len(others)} pairs of probe and target. The key names "
    "the target.",
    results.context(points["test"]),
)
r2 = {
    row["cosine"]: show.interval(row, "r2") for _, row in fits.query("points == 'all'").iterrows()
}
show.numbers(r2_mahalanobis=r2.get("mahalanobis"), r2_standard=r2.get("standard"))

# %% [markdown]
# Over all these points, readable or not, a line fits the Mahalanobis cosine with R² =
# {glue:text}`r2_mahalanobis`, and the standard one with {glue:text}`r2_standard`. The paper has
# 0.98 and 0.56. Here are the same fits without the combined probe, and then the pairs as matrices.

# %%
fits["R² [95%]"] = [show.interval(row, "r2") for _, row in fits.iterrows()]
fits["cosine"] = fits["cosine"].map(KINDS)
show.table(
    fits[["points", "cosine", "R² [95%]", "spearman2"]].rename(columns={"spearman2": "rank ρ²"}),
    "How well a line fits, and the squared rank correlation. The paper's ρ² are 0.95 and 0.75.",
)
show.figure(
    plots.heatmap(points, row_label="probe", column_label="target"),
    "Transfer AUROC.",
    results.context(points["test"]),
)
show.figure(
    plots.heatmap(
        by_cosine(points[["train", "test", *KINDS]]), value="cosine", by="kind", limits=(-1, 1)
    ),
    "Each probe's cosine to the target's own.",
    results.context(points["test"]),
)

# %% [markdown]
# (sec-closed-form)=
# ## Is this a fact about truth?
#
# Nothing in the derivation used truth. So any direction should lie on its target's curve, however
# it was found. We try ten random ones.

# %% tags=["analysis"]
width = next(iter(acts.values())).x.shape[1]
random = {
    f"random {number}": dict.fromkeys(range(5), analysis.Linear(direction, 0))
    for number, direction in enumerate(analysis.random_directions(10, width, seed))
}
of_random = analysis.auroc_and_cosines(probes | random, folded).sel(train=list(random))
results.save(
    "random_cosines", analysis.point(of_random).to_dataset("measure").to_dataframe().reset_index()
)

# %% tags=["analysis"]
grid = pd.DataFrame({"cosine": np.linspace(-1, 1, 41)})
curves = [
    grid.assign(test=name, auroc=analysis.predicted_auroc(grid["cosine"], apart))
    for name, apart in separation.to_series().items()
]
results.save("cosine_curves", pd.concat(curves))

# %%
control = results.table("random_cosines")
both = pd.concat([others.assign(probe="measured"), control.assign(probe="random")])
theory = results.table("cosine_curves").rename(columns={"cosine": "mahalanobis"})
show.figure(
    plots.scatter(
        both, "mahalanobis", "auroc", "probe", "test", theory, KINDS["mahalanobis"], "AUROC"
    ),
    "One closed-form curve for each target, under the measured probes and ten random directions.",
    results.context(points["test"]),
)
errors = (others["auroc"] - others["predicted"]).abs().groupby(others["test"]).mean()
show.numbers(
    r2_random=control["auroc"].corr(control["mahalanobis"]) ** 2,
    mean_error=errors.mean(),
    worst_target=show.listed(errors.nlargest(1).index),
)

# %% [markdown]
# For random directions, over all these targets, R² is {glue:text}`r2_random`. The higher that is,
# the more the paper's result belongs to geometry, and the less to truth.
#
# The closed form misses the measured probes by {glue:text}`mean_error` on average, and by most for
# {glue:text}`worst_target`. It assumes that the target's probe is Fisher's direction. A probe
# fitted to few rows is partly noise, which lowers its cosine to every other probe without lowering
# their AUROC.
#
# (sec-dimension)=
# ## Effective dimensionality
#
# The two cosines differ because variance is uneven. The participation ratio,
# $(\sum_i \lambda_i)^2 / \sum_i \lambda_i^2$ over the covariance's eigenvalues $\lambda_i$, counts
# the directions that matter. It cannot exceed the number of rows, so small samples cannot test the
# paper's bound. It uses no labels, so the rows that chose the layer count too.

# %% tags=["analysis"]
ratios = analysis.stack({n: analysis.dimensionality(d, 40, seed) for n, d in acts.items()}, "test")
sizes = analysis.stack({name: [len(domain)] for name, domain in acts.items()}, "test")
table = pd.DataFrame({"domain": list(acts), "rows": map(len, acts.values()), "width": width})
results.save("dimensionality", table.assign(ratio=analysis.point(ratios)))

# %%
show.table(
    results.table("dimensionality").round().rename(columns={"ratio": "participation ratio"}),
    "Effective dimensionality of the standardised activations.",
)

# %% [markdown]
# (sec-simulations)=
# ## Five simulations
#
# The paper checks the relation on synthetic data, from isotropic Gaussians to skewed heavy tails.
# It fits an LDA probe, turns other probes away from it, and finds that its cosine predicts their
# AUROC (R² of 0.957 or more) while the standard cosine does not (0.01 to 0.55).
#
# It does not give its settings, so we run a grid in 500 dimensions: three participation ratios, and
# classes two or four standard deviations apart. A probe can also turn towards a direction that is
# random in the raw space, or in the space where the noise is white.

# %% tags=["analysis"]
simulated = analysis.simulation_grid(ratios=(5, 20, 50), separations=(2, 4), seed=seed)
results.save("simulations", simulated.query("ratio == 50 and separation == 4 and repeat == 0"))
simulation_fits = analysis.simulation_fits(simulated)
averaged = simulation_fits.mean("repeat").to_dataset("cosine")
results.save("simulation_fits", averaged.to_dataframe().reset_index())

# %%
if results.has("simulations"):
    raw = results.table("simulations").query("turned == 'raw'").drop(columns=["repeat", "turned"])
    show.figure(
        plots.scatter(by_cosine(raw), "cosine", "auroc", "kind", "condition", y_label="AUROC"),
        "Probes turned from an LDA probe by 0 to 180 degrees in raw space, at participation ratio "
        f"{raw['ratio'].iloc[0]} and separation 4.",
        "Synthetic data.",
    )

# %%
if results.has("simulation_fits"):
    r2 = results.table("simulation_fits")
    r2["setting"] = [f"ratio {r.ratio}, apart {r.separation}, {r.turned}" for r in r2.itertuples()]
    cells = by_cosine(r2[["setting", "condition", *KINDS]]).rename(columns={"cosine": "R²"})
    show.figure(
        plots.heatmap(cells, "setting", "condition", "R²", by="kind", limits=(-1, 1)),
        "R² of each cosine over the whole grid.",
        "Synthetic data.",
    )
    worst = r2.groupby("setting", sort=False).agg({"mahalanobis": "min", "standard": "max"})
    like_paper = worst.query("mahalanobis > 0.95 and standard <= 0.55").index
    show.numbers(like_paper="; ".join(like_paper) or "none of these settings")

# %% [markdown]
# The paper's contrast would be a setting in which all five distributions give over 0.95 for its
# cosine, and at most 0.55 for the standard one. That happens at {glue:text}`like_paper`.
#
# ## Verdicts
#
# A verdict rests on those of the paper's domains that are readable, and must survive dealing the
# folds again.


# %% tags=["analysis"]
def fit_and_measure(domains: dict) -> object:
    return analysis.auroc_and_cosines(fit_probes(domains), domains)


if experiment.of_paper(acts):
    results.save_estimates(
        "cosines", experiment.for_verdicts(fit_and_measure, folded, seeds, measured)
    )
    results.save_estimates("random cosines", of_random.drop_sel(measure="standard"))
    results.save_estimates("dimensionality", ratios)
    results.save_estimates("rows", sizes)
    results.save_estimates("simulations", simulation_fits)

# %%
show.verdicts(results.verdicts())

# %% [markdown]
# ## Limits
#
# - The Mahalanobis cosine needs the target's own probe, and so its labels. With those in hand one
#   could measure transfer directly: the cosine explains transfer, and does not forecast it.
# - The isotropic distribution has equal variance in as many dimensions as its ratio, and almost
#   none in the rest.
# - Resampling adds noise to every point, which lowers R² in every draw. So its draws are centred on
#   the estimate.

# %% tags=["finish"]
ts.finish_chapter(results, globals())
