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
model = None  # A Hugging Face id or a folder.
corpus = None  # "builtin" or "public".
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
alpha = None  # The probes' ridge penalty.
out = None  # The run's folder; by default, one under runs/.

# %%
import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, plots
from truth_spectrum.data.domains import CLAIMS, FLEED

run, page = ts.open_chapter("03_geometry", globals())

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
# w^\top \Sigma f = s\left(1 + \tfrac{D^2}{4}\right), \qquad
# w^\top \Sigma w = 1 + \tfrac{s^2}{4}, \qquad
# f^\top \Sigma f = D^2\left(1 + \tfrac{D^2}{4}\right).
# $$
#
# Putting these into {eq}`eq-mahalanobis` gives
#
# $$
# \cos_\Sigma(w, f) = \frac{s / \sqrt{4 + s^2}}{D / \sqrt{4 + D^2}} .
# $$ (eq-closed-form)
#
# Both the cosine and the AUROC depend on $w$ only through $s$, so for each target they lie on one
# curve. The authors study this question in a follow-up paper {cite:p}`followup2026`.
#
# Here is that curve in two dimensions, where the noise is long and thin, and a probe turns through
# a full circle.

# %% tags=["measure"]
study = run.study()
noise, gap = np.array([[4.0, 1.8], [1.8, 1.0]]), np.array([0.0, 1.3])
fisher, total = np.linalg.solve(noise, gap), noise + np.outer(gap, gap) / 4
honest = np.arange(20_000) % 2 == 0
x = np.random.default_rng(0).multivariate_normal([0, 0], noise, len(honest)) + np.outer(honest, gap)
sample = analysis.Domain(x, honest, *[np.arange(len(x))] * 2, np.zeros(len(x), int))
toy = pd.DataFrame(
    {
        "mahalanobis": w @ total @ fisher / np.sqrt(w @ total @ w * (fisher @ total @ fisher)),
        "standard": analysis.standard_cosine(w, fisher),
        "auroc": analysis.auroc(x @ w, sample)[0],
    }
    for w in (np.array([np.cos(a), np.sin(a)]) for a in np.linspace(0, 2 * np.pi, 120))
)
toy["predicted"] = analysis.predicted_auroc(toy["mahalanobis"], np.sqrt(gap @ fisher))
run.save("geometry_toy", toy.sort_values("mahalanobis"))

# %%
toy = run.table("geometry_toy")
figure, (left, right) = plots.figure(2, height=2.6, sharey=True)
plots.scatter(toy, left, "mahalanobis", "auroc")
left.plot(toy["mahalanobis"], toy["predicted"], color="black", linewidth=1)
plots.scatter(toy, right, "standard", "auroc")
left.set(xlabel="Mahalanobis cosine", ylabel="AUROC", xticks=np.linspace(-1, 1, 5))
right.set(xlabel="standard cosine", xticks=np.linspace(-1, 1, 5))
page.figure(
    figure,
    "Sampled AUROC against each cosine to Fisher's direction. The black curve is the closed form, "
    "from population quantities; it is never off by more than "
    f"{page.number((toy['auroc'] - toy['predicted']).abs().max())}.",
    "On the left, points lie on one curve. On the right, they form a wide loop.",
    synthetic=True,
)

# %% [markdown]
# (sec-cosines)=
# ## In the model
#
# Each point below is one probe tested on another domain. The cosine and the AUROC are measured on
# the fold that neither probe saw.

# %% tags=["measure"]
domains = study.domains()
probes = analysis.fit_each(domains, study.fit)
probes["combined"] = analysis.fit_folds(domains.values(), study.fit)
names = [name for name in (*FLEED, "sycophancy", "inverted", *study.users) if name in domains]
targets = {name: domains[name] for name in names}
sources = {name: probes[name] for name in (*names, "combined")}

cells = analysis.transfer(sources, targets)
cosines = analysis.cosines(sources, targets)
points = analysis.summarise(cells).assign(**{kind: c[0].to_numpy() for kind, c in cosines.items()})
separation = analysis.d_prime(analysis.in_domain(cells)[0]).clip(lower=0)
points["predicted"] = analysis.predicted_auroc(
    points["mahalanobis"], separation[points["test"]].to_numpy()
)
run.save("cosines", points)

grid = np.linspace(-1, 1, 41)
curves = [
    pd.DataFrame({"test": name, "cosine": grid, "auroc": analysis.predicted_auroc(grid, d)})
    for name, d in separation.items()
]
run.save("cosine_curves", pd.concat(curves))

# %% tags=["measure"]
readable = analysis.readable(cells, names)
off_diagonal = (points["train"] != points["test"]).to_numpy()
counted = {*readable, "combined"} - set(study.users)
judged = off_diagonal & points[["train", "test"]].isin(counted).all(axis=1).to_numpy()
subsets = {
    "all": off_diagonal,
    "without the combined probe": off_diagonal & (points["train"] != "combined").to_numpy(),
    "readable domains": judged,
}
fits = {
    (subset, kind): analysis.r_squared(cosine[keep], cells[keep])
    for subset, keep in subsets.items()
    for kind, cosine in cosines.items()
}
table = analysis.summarise(analysis.estimates(fits, ["points", "cosine"]), "r2")
table["spearman2"] = [
    points[subsets[subset]][kind].corr(points["auroc"], method="spearman") ** 2
    for subset, kind in fits
]
run.save("cosine_fits", table)

left_out = {*FLEED, "sycophancy", "inverted"} - set(readable)
mahalanobis, standard = (fits["readable domains", kind] for kind in cosines)
testable = len(analysis.readable(cells, FLEED)) > 1
run.judge("mahalanobis", analysis.above(mahalanobis, 0.90).provided(testable), left_out)
run.judge("beats-cosine", analysis.above(mahalanobis - standard, 0).provided(testable), left_out)

# %% tags=["measure"]
directions = analysis.random_directions(10, study.model.checkpoint.width, run.settings.seed)
random = {
    f"random {i}": dict.fromkeys(range(5), analysis.Linear(w, 0)) for i, w in enumerate(directions)
}
control = analysis.summarise(analysis.transfer(random, targets))
to_own = analysis.cosines(sources | random, targets)["mahalanobis"]
control["mahalanobis"] = to_own.loc[list(random), 0].to_numpy()
run.save("random_cosines", control)

# %%
points, fits = run.table("cosines"), run.table("cosine_fits")
others = points[points["train"] != points["test"]]
figure, axes = plots.figure(2, height=3.4, sharey=True)
for ax, kind in zip(axes, ("mahalanobis", "standard"), strict=True):
    plots.scatter(
        others.sort_values("test", key=lambda c: c.map(list(points["test"]).index)),
        ax,
        kind,
        "auroc",
        hue="test",
        size=5.5,
    )
    r2 = fits.set_index(["points", "cosine"]).loc[("all", kind), "r2"]
    ax.set(xlabel=f"{kind.capitalize()} cosine", title=f"R² = {page.number(r2)}")
axes[0].set_ylabel("transfer AUROC")
plots.legend(figure, columns=4)
page.figure(
    figure,
    f"Transfer against each cosine, for {len(others)} "
    "pairs of probe and target, coloured by target.",
    "Two scatter plots of transfer AUROC, against the Mahalanobis cosine and the standard cosine.",
)
page.table(
    fits[["points", "cosine"]].assign(
        **{
            "R² [95%]": fits.apply(page.with_interval, value="r2", axis=1),
            "Spearman ρ²": fits["spearman2"],
        }
    ),
    "How well a straight line fits. The paper has R² = 0.98 and 0.56, and ρ² = 0.95 and 0.75.",
)

# %%
figure, axes = plots.figure(3, height=3.0, sharey=True)
for ax, (value, title, limits) in zip(
    axes,
    [
        ("auroc", "transfer AUROC", (0, 1)),
        ("mahalanobis", "Mahalanobis cosine", (-1, 1)),
        ("standard", "standard cosine", (-1, 1)),
    ],
    strict=True,
):
    plots.heatmap(points, ax, value=value, limits=limits, size=6.5)
    ax.set_title(title)
page.figure(
    figure,
    "The same pairs as matrices: probes in rows, and targets in columns.",
    "Three heatmaps: transfer, the Mahalanobis cosine, and the standard cosine.",
)

# %% [markdown]
# (sec-closed-form)=
# ## Where the closed form breaks
#
# Equation {eq}`eq-closed-form` has no free parameter once $D$ is known, and we take $D$ from the
# target's own held-out AUROC. But it assumes that the target's probe is Fisher's direction. A probe
# fitted to few rows is partly noise, which lowers its cosine to every other probe without lowering
# their AUROC. Points then rise above the curve.

# %%
curves, control = run.table("cosine_curves"), run.table("random_cosines")
figure, panels = plots.panels(curves, "test", columns=4, height=1.9, sharex=True, sharey=True)
for curve, ax in panels:
    name = curve["test"].iloc[0]
    ax.plot(curve["cosine"], curve["auroc"], color="black", linewidth=1, label="closed form")
    for table, kind in ((control, "random"), (others, "measured")):
        plots.scatter(
            table[table["test"] == name].assign(kind=kind), ax, "mahalanobis", "auroc", "kind"
        )
figure.supxlabel("Mahalanobis cosine", size=9)
figure.supylabel("transfer AUROC", size=9)
plots.legend(figure)
page.figure(
    figure,
    "One curve for each target, under the measured probes and ten random directions.",
    "Small charts, one for each target, of measured points around a predicted curve.",
)
excess = (others["auroc"] - 0.5).abs() - (others["predicted"] - 0.5).abs()
errors = (others["auroc"] - others["predicted"]).abs().groupby(others["test"]).mean()
page.say(
    f"The closed form misses by {page.number(errors.mean())} on average, and by most for",
    f"{page.listed([errors.idxmax()])} ({page.number(errors.max())}). Measured transfer lies",
    f"{page.number(abs(excess.mean()))} "
    f"{'further from' if excess.mean() > 0 else 'nearer to'} chance than predicted.",
    "For random directions, the squared correlation of cosine and AUROC is",
    f"{page.number(control['auroc'].corr(control['mahalanobis']) ** 2)}.",
)

# %% [markdown]
# (sec-dimension)=
# ## Effective dimensionality
#
# The two cosines differ because variance is uneven. The participation ratio,
# $(\sum_i \lambda_i)^2 / \sum_i \lambda_i^2$ over the covariance's eigenvalues, counts the
# directions that matter. It cannot exceed the number of rows, so small samples cannot test the
# paper's bound.

# %% tags=["measure"]
read = {name: (domain.x, domain.group) for name, domain in targets.items()}
for name in CLAIMS:
    # The ratio uses no labels, so the claims that chose the layer can count too.
    aside = study.samples.for_layer_choice(name)
    more = study.model.activations(aside, [study.layer], run.settings.pooling)[:, 0]
    read[name] = np.vstack([read[name][0], more]), np.append(read[name][1], aside.table["group"])
ratios = pd.DataFrame(
    {"domain": name, "rows": len(x), "width": x.shape[1], "ratio": analysis.participation_ratio(x)}
    for name, (x, _) in read.items()
)
run.save("dimensionality", ratios)

large = ratios[(ratios["rows"] >= 1000) & ~ratios["domain"].isin(study.users)]
verdict = analysis.UNTESTABLE
if len(large):
    # Resampling with repeats would lower the ratio, so the spread comes from half-samples, which
    # vary about their mean as much as the whole sample would about its own.
    x, groups = read[large.loc[large["ratio"].idxmax(), "domain"]]
    coins = analysis.group_weights(groups, 100, run.settings.seed).T[1:] % 2 == 1
    halves = np.array([analysis.participation_ratio(x[half]) for half in coins])
    verdict = analysis.below(large["ratio"].max() + np.append(0, halves - halves.mean()), 200)
run.judge("low-dimension", verdict, note=f"Domains of 1,000 rows: {page.listed(large['domain'])}.")

# %%
page.table(
    run.table("dimensionality").round().rename(columns={"ratio": "participation ratio"}),
    "Effective dimensionality of the standardised activations.",
)

# %% [markdown]
# (sec-simulations)=
# ## Five simulations
#
# The paper checks the relation on synthetic data, from isotropic Gaussians to skewed heavy tails.
# It does not give its settings, so ours are a guess: 500 dimensions, a power-law spectrum, and
# classes four standard deviations apart. The curve bends more as the separation grows, so we vary
# that too.

# %% tags=["measure"]
simulated = {
    (condition, apart, repeat): analysis.cosine_simulation(
        condition, apart, run.settings.seed + repeat
    )
    for condition in analysis.CONDITIONS
    for apart, repeats in {2: 1, 4: 5, 6: 1}.items()
    for repeat in range(repeats)
}
simulated = pd.concat(simulated, names=["condition", "separation", "repeat", "probe"]).reset_index()
run.save("simulations", simulated.query("separation == 4 and repeat == 0"))
r2 = simulated.groupby(["condition", "separation", "repeat"], sort=False).apply(
    lambda t: pd.Series({kind: float(analysis.r_squared(t[kind], t["auroc"])) for kind in cosines})
)
run.save(
    "simulation_fits", r2.groupby(["condition", "separation"], sort=False).mean().reset_index()
)
worst = r2.xs(4, level="separation")["mahalanobis"].groupby("repeat").min()
note = "The interval spans five seeds, at a separation of 4."
run.judge("simulation", analysis.above([worst.mean(), *worst], 0.95), note=note)
run.finish()

# %%
simulated, r2 = run.table("simulations"), run.table("simulation_fits")
figure, axes = plots.figure(5, 2, height=3.4, sharex=True, sharey=True)
for column, (condition, table) in zip(
    axes.T, simulated.groupby("condition", sort=False), strict=True
):
    column[0].set_title(condition)
    for ax, kind in zip(column, ("mahalanobis", "standard"), strict=True):
        plots.scatter(table, ax, kind, "auroc", size=3)
axes[0, 0].set_ylabel("AUROC, by\nMahalanobis cosine")
axes[1, 0].set_ylabel("AUROC, by\nstandard cosine")
figure.supxlabel("cosine to the LDA probe", size=9)
page.figure(
    figure,
    "Probes turned away from an LDA probe by 0 to 180 degrees, at a separation of 4.",
    "Ten scatter plots of AUROC against cosine, for two cosines and five distributions.",
    synthetic=True,
)
wide = r2.pivot(index="condition", columns="separation", values=["mahalanobis", "standard"])
wide.columns = [f"{kind.capitalize()}, {apart}" for kind, apart in wide.columns]
page.table(
    wide.loc[r2["condition"].unique()].reset_index(), "R² of each cosine at each separation."
)

# %% [markdown]
# ## Verdicts

# %%
page.verdicts(run.claims())

# %% [markdown]
# ## Limits
#
# - The Mahalanobis cosine needs the target's own probe, and so its labels. With those in hand one
#   could measure transfer directly: the cosine explains transfer, and does not forecast it.
# - In 500 dimensions all random directions are much alike, so in our simulations the standard
#   cosine is nearly a function of the Mahalanobis one. They test the paper's claim for its cosine,
#   and not its contrast with the standard one.
# - Noise in the points lowers R² in every bootstrap draw, so its interval leans low.
