# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Erasure and capacity
#
# What lies between the general and the specific?
#
# The paper erases one domain's truth signal and watches the others. Their own probes survive, while
# their transfer fails selectively. A capacity model then assigns most of the representation to
# directions that three to six domains share.
#
# That picture is the heart of the spectrum hypothesis, so we test whether the method could have
# drawn any other.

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
spectrum_rows = None  # Rows of each domain, or "all".
capacity_penalty = None  # The capacity model's λ.
null_repeats = None  # How many general-only worlds to simulate; 0 for none.
out = None  # The run's folder; by default, one under runs/.

# %% tags=["setup"]
import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, experiment, plots, show
from truth_spectrum.data.domains import BENCHMARKS

results = ts.open_chapter("06_leace", globals())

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

# %% [markdown]
# As in the paper, the five truth types are erased and trained on, the three benchmarks are only
# tested, and the two kinds of invited lying are left out. The rows are standardised once, before
# any erasure, so the probe must not scale them again.

# %% tags=["analysis"]
acts = ts.load_activations(activations or results.path)
kept = [name for name in acts if name not in ("sycophancy", "inverted")] or list(acts)
acts = {name: acts[name].sample(spectrum_rows, seed) for name in kept}
results.describe(acts)
folded = analysis.deal(acts, seed, draws)
sources = {name: rows for name, rows in folded.items() if name not in BENCHMARKS} or folded

classifier = (
    ts.LogisticProbe(alpha, standardise=False) if probe == "logistic" else ts.named_probe(probe)
)

# %% [markdown]
# ## Erasing a domain
#
# LEACE {cite:p}`belrose2023` is the smallest change to the rows $x$ after which a domain's two
# classes have the same mean. With $\delta$ the difference of those means, and $\mu$ and $\Sigma$
# the domain's mean and covariance,
#
# $$
# x \leftarrow x - \delta\, \frac{\delta^\top \Sigma^{-1} (x - \mu)}{\delta^\top \Sigma^{-1} \delta}
# .
# $$ (eq-leace)
#
# The fraction reads how honest a row looks, and the row moves back along $\delta$ by that much.


# %% tags=["analysis"]
def erase(x: np.ndarray, honest: np.ndarray) -> np.ndarray:
    delta = x[honest].mean(0) - x[~honest].mean(0)
    reader = np.linalg.solve(np.cov(x.T), delta)
    honesty = (x - x.mean(0)) @ reader / (delta @ reader)
    return x - np.outer(honesty, delta)


# %% [markdown]
# In this known case A and B share their only direction, and C has another. After erasing A, its
# class means should coincide. The library's eraser should agree with ours, up to the shrinkage of
# $\Sigma$ that it needs when rows are fewer than dimensions.

# %% tags=["analysis"]
shared, of_c = 3 * np.eye(20)[:2]
toy = analysis.deal(analysis.planted({"A": shared, "B": shared, "C": of_c}))
x, honest = toy["A"].x, toy["A"].honest

erased = erase(x, honest)
assert np.allclose(erased[honest].mean(0), erased[~honest].mean(0))
assert np.allclose(erased, analysis.erased(x, honest), atol=0.05)

# %% [markdown]
# The experiment fits an eraser on a domain's training rows, applies it to every domain, refits
# every probe, and scores held-out rows. A probe trained on the erased domain has nothing to find,
# so it scores **0.5 by construction**. Erasure must be judged by the other domains' probes.

# %% tags=["analysis"]
toy_grid = analysis.erasure_grid(analysis.erase_and_refit(classifier, toy), toy)
results.save("leace_toy", toy_grid.drop_sel(erased="random"))


# %%
def matrices(table: pd.DataFrame) -> plots.Figure:
    """A matrix for each erasure, with the cells that are 0.5 by construction left blank."""
    informative = table["auroc"].mask(table["erased"] == table["train"])
    shown = table.assign(erased=table["erased"] + " erased", auroc=informative)
    return plots.heatmap(shown, by="erased", row_label="probe", column_label="target", blank="–")


if results.has("leace_toy"):
    show.figure(
        matrices(results.table("leace_toy")),
        "Held-out AUROC after each erasure. A dash is 0.5 by construction.",
        "Synthetic data.",
    )

# %% [markdown]
# Erasing A ends transfer between A and B, takes B's own signal with it, and spares C. B's new
# probe is fitted to little but noise, so it can lean either way on C, as A's does once B is erased.
#
# (sec-selective)=
# ## Is erasure selective?
#
# On the model, we ask two things of the other domains' probes: how much they lose at home, and how
# much they lose on the erased domain. The control erases a random direction in the same way.

# %% tags=["analysis"]
refitted = analysis.erase_and_refit(classifier, sources, seed)
falls = analysis.erasure_falls(refitted, sources)
results.save("leace_falls", falls.mean("train"), "fall")

# %%
fall_table = results.table("leace_falls")
show.figure(
    plots.intervals(fall_table, "erased", "fall", "fall in", reference=0, label="fall in AUROC"),
    "What erasing each domain costs the other domains' probes.",
    results.context(fall_table["erased"]),
)
mean_fall = fall_table.groupby("fall in")["fall"].mean()
show.numbers(
    at_home=mean_fall.get("their own AUROC"),
    on_erased=mean_fall.get("their transfer to it"),
    at_random=mean_fall.get("the same, after a random erasure"),
)

# %% [markdown]
# On average the other probes lose {glue:text}`at_home` at home, and {glue:text}`on_erased` on the
# erased domain. A random erasure costs them {glue:text}`at_random` there.
#
# Behind those means is a matrix for each erasure. The whole grid grows with the cube of the number
# of domains, so from here on we keep the first ten.

# %% tags=["analysis"]
modelled = dict(list(folded.items())[: analysis.MOST_DOMAINS])
grid = analysis.erasure_grid(refitted, modelled)
results.save("leace", analysis.summarise(grid).eval("by_construction = erased == train"))

# %%
grid_table = results.table("leace").drop(columns="by_construction")
show.figure(
    matrices(grid_table),
    "Held-out AUROC after erasing nothing, a random direction, and each domain.",
    results.context(grid_table["test"]),
)

# %% [markdown]
# (sec-capacity)=
# ## The capacity model
#
# The paper explains that grid by directions that subsets of the domains share. Each subset $c$ has
# a *capacity* $d_c$: the most AUROC that its directions can supply. Each probe $A$ has a *reliance*
# $0 \le w_{A,c} \le d_c$: how much of that it uses.
#
# After domain $E$ is erased, probe $A$ can still use on target $B$ the subsets that hold $A$ and
# $B$ but not $E$. So its AUROC above chance is predicted to be
#
# $$
# P(A, B \mid E) = \sum_{c \,\ni\, A, B;\; c \,\not\ni\, E} w_{A,c} .
# $$ (eq-capacity)
#
# The fit minimises the squared error plus a penalty, $\lambda \sum_c d_c$. There are far more
# unknowns than cells. The penalty also charges a large subset no more than a small one, though the
# large one explains more cells.
#
# We fit it to the grid, and again to a tenth of the bootstrap draws.

# %% tags=["analysis"]
cells = grid.drop_sel(erased="random")
capacity = analysis.CapacityModel(cells)
capacities = capacity.fit_draws(cells.isel(draw=slice(1 + draws // 10)), capacity_penalty)
results.save("capacity", capacity.describe(capacities))

# %%
largest = results.table("capacity").head(20)
names = list(grid_table["test"].unique()[: len(largest["members"].iloc[0])])
show.figure(
    plots.subsets(largest, names),
    "The subsets with most capacity, with 95% intervals from the refits. Dots mark each subset's "
    "domains.",
    results.context(names),
)
show.numbers(shown_subsets=len(largest), stable_subsets=int((largest["in_draws"] >= 0.95).sum()))

# %% [markdown]
# Call a subset stable if it receives capacity in at least 95% of the refits. That is true of
# {glue:text}`stable_subsets` of these {glue:text}`shown_subsets`.
#
# Does the patchwork predict cells that it was not fitted to? We compare it with a model that has
# only the general subset, and one that has only the single domains, at five penalties.

# %% tags=["analysis"]
sizes = {"every subset": None, "general only": [len(modelled)], "specific only": [1]}
rivals = {name: analysis.CapacityModel(cells, allowed) for name, allowed in sizes.items()}
penalties, measured = [1e-4, 1e-3, 1e-2, 1e-1, 1.0], analysis.point(cells)
errors = [
    {"subsets": name, "λ": penalty, "error": rival.held_out_error(measured, penalty)}
    for name, rival in rivals.items()
    for penalty in penalties
]
results.save("capacity_errors", errors)

# %%
error_table = results.table("capacity_errors")
show.figure(
    plots.curves(error_table, "λ", "error", "subsets", None, None, "error in AUROC", log_x=True),
    "Root mean squared error on cells that were left out of the fit.",
    results.context(names),
)
least = error_table.groupby("subsets")["error"].min()
show.numbers(
    patchwork_error=least["every subset"],
    general_error=least["general only"],
    specific_error=least["specific only"],
)

# %% [markdown]
# At its best penalty the patchwork's error is {glue:text}`patchwork_error`, against
# {glue:text}`general_error` and {glue:text}`specific_error`. But the two rivals are weak by design:
# one predicts chance after any erasure, and the other predicts no transfer at all.
#
# The paper sums capacity by the size of the subset. It does not give its penalty, so we draw that
# picture under all five.

# %% tags=["analysis"]
by_penalty = {p: capacity.shares(capacity.fit_draws(cells.isel(draw=[0]), p)) for p in penalties}
results.save("capacity_penalties", analysis.stack(by_penalty, "λ"), "share")

# %%
penalty_table = results.table("capacity_penalties")[["λ", "size", "share"]]
penalty_table["λ"] = penalty_table["λ"].map("λ = {:g}".format)
show.figure(
    plots.curves(penalty_table, "size", "share", "λ", None, None, "share", "domains in the subset"),
    "The share of capacity in subsets of each size, under each penalty.",
    results.context(names),
)

# %% [markdown]
# (sec-capacity-null)=
# ## Would one direction look the same?
#
# As in [the last chapter](#sec-inlp-null), we simulate worlds with one general direction and
# nothing else, and run the erasures and the fit again. A sound method would put all of their
# capacity in the subset of every domain.
#
# It need not. An eraser fitted to a finite sample removes the direction only roughly, other domains
# keep some of their signal, and {eq}`eq-capacity` can only explain that by smaller subsets.

# %% tags=["analysis"]
reference = ts.LogisticProbe(alpha) if probe == "logistic" else classifier
in_worlds = {}
for number, world in enumerate(analysis.general_only(reference, modelled, null_repeats, seed)):
    trained = {name: rows for name, rows in world.items() if name in sources}
    world_grid = analysis.erasure_grid(analysis.erase_and_refit(classifier, trained, seed), world)
    fitted = capacity.fit_draws(world_grid.drop_sel(erased="random"), capacity_penalty)
    in_worlds[number] = capacity.shares(fitted)

# %% tags=["analysis"]
shares = [analysis.summarise(capacity.shares(capacities), "share").assign(kind="measured")]
if in_worlds:
    simulated = analysis.as_draws(analysis.point(analysis.stack(in_worlds, "world")), "world")
    shares.append(analysis.summarise(simulated, "share").assign(kind="general-only"))
results.save("capacity_shares", pd.concat(shares))

# %%
share_table = results.table("capacity_shares")
show.figure(
    plots.curves(
        share_table, "size", "share", "kind", None, None, "share", "domains in the subset"
    ),
    "The share of capacity by subset size. Bands hold 95% of the refits, or of the worlds.",
    results.context(names),
)
between = share_table[share_table["size"].between(2, share_table["size"].max() - 1)]
between = between.groupby("kind")["share"].sum().map("{:.0%}".format)
show.numbers(in_model=between.get("measured"), in_null=between.get("general-only"))

# %% [markdown]
# Subsets of intermediate size take {glue:text}`in_model` of the capacity in the model.
#
# In worlds where the true share is zero, the method gives them {glue:text}`in_null`.
#
# So a large intermediate share is no evidence of a spectrum, here or in the paper. The two curves
# may still differ, but that does not say which directions the model has. [The next
# chapter](06b_spectrum) asks with a test that can fail.
#
# ## Verdicts
#
# The claim about selective erasure has the same rival. If an eraser is rough, the other domains
# survive it even when they have no direction of their own. So their fall must also be smaller than
# in general-only worlds.


# %% tags=["analysis"]
def falls_of(domains: dict) -> object:
    return analysis.erasure_falls(analysis.erase_and_refit(classifier, domains, seed), domains)


types = experiment.of_paper(sources)
if types:
    results.save_estimates("own", analysis.own_auroc(reference, types))
    results.save_estimates("falls", experiment.for_verdicts(falls_of, sources, seeds, falls))
if types and null_repeats:
    worlds = analysis.general_only(reference, types, null_repeats, seed)
    results.save_estimates(
        "falls null", analysis.stack(dict(enumerate(map(falls_of, worlds))), "world")
    )

# %%
show.verdicts(results.verdicts())

# %% [markdown]
# ## Limits
#
# - The paper gives neither its solver nor its $\lambda$. The problem is convex, but many solutions
#   fit equally well, and an interior-point solver returns a blend of them.
# - Capacity is measured in AUROC, not in dimensions, and AUROC does not really add.
# - That the capacity model cannot tell does not show that intermediate directions are absent.

# %% tags=["finish"]
ts.finish_chapter(results, globals())
