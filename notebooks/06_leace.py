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
model = None  # A Hugging Face id or a folder.
corpus = None  # "builtin" or "public".
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
alpha = None  # The probes' ridge penalty.
capacity_penalty = None  # The capacity model's λ.
null_repeats = None  # How many general-only worlds to simulate.
out = None  # The run's folder; by default, one under runs/.

# %%
import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, plots
from truth_spectrum.data.domains import BENCHMARKS, FLEED

run, page = ts.open_chapter("06_leace", globals())

# %% [markdown]
# ## Erasing a domain
#
# LEACE {cite:p}`belrose2023` is the smallest change to the rows after which a domain's two classes
# have the same mean. With $\delta$ the difference of those means, and $\mu$ and $\Sigma$ the
# domain's mean and covariance,
#
# $$
# x \leftarrow x - \delta\, \frac{\delta^\top \Sigma^{-1} (x - \mu)}{\delta^\top \Sigma^{-1} \delta}
# .
# $$ (eq-leace)
#
# We fit it on training rows, check that the means coincide, refit every probe, and score held-out
# rows. A probe trained on the erased domain has $w = 0$, so it scores **0.5 by construction**.
# Erasure must be judged by the other domains' probes.
#
# In this known case A and B share their only direction, and C has another.

# %% tags=["measure"]
study = run.study()
shared, of_c = 3 * np.eye(20)[:2]
toy = analysis.planted({"A": shared, "B": shared, "C": of_c})
run.save(
    "leace_toy", analysis.summarise(analysis.erasure_grid(toy, list(toy), 1e-2, control=False))
)


# %%
def matrices(table: pd.DataFrame, columns: int, height: float, size: float) -> object:
    trivial = table["erased"] == table["train"]
    table = table.assign(erased=table["erased"] + " erased", auroc=table["auroc"].mask(trivial))
    figure, panels = plots.panels(table, "erased", columns, height, sharex=True, sharey=True)
    for part, ax in panels:
        plots.heatmap(part, ax, size=size)
        for row in np.flatnonzero(part.groupby("train", sort=False)["auroc"].count() == 0):
            middle = (part["test"].nunique() - 1) / 2
            ax.text(
                middle, row, ".5 by construction", ha="center", va="center", size=size, color="grey"
            )
    return figure


page.figure(
    matrices(run.table("leace_toy"), columns=4, height=1.4, size=8),
    "Erasing A ends transfer between A and B and spares C. Probes are in rows, targets in columns.",
    "Four small heatmaps of transfer, after erasing nothing and each planted domain.",
    synthetic=True,
)

# %% [markdown]
# (sec-selective)=
# ## Is erasure selective?
#
# The control erases a random direction in the same way.

# %% tags=["measure"]
domains = study.domains([*FLEED, *BENCHMARKS], size=run.settings.spectrum_rows)
sources = [name for name in domains if name not in BENCHMARKS]
grid = analysis.erasure_grid(domains, sources, run.settings.alpha, seed=run.settings.seed)
run.save("leace", analysis.summarise(grid).eval("by_construction = erased == train"))


def falls(erased: str, others: list[str]) -> dict:
    before, after, control = (grid.loc[name] for name in ("nothing", erased, "random"))
    return {
        "their own AUROC": analysis.in_domain(before - after).loc[others].mean().to_numpy(),
        "their transfer to it": analysis.across(before - after, others, [erased]),
        "the same, after a random erasure": analysis.across(before - control, others, [erased]),
    }


effects = {
    (erased, what): value
    for erased in sources
    for what, value in falls(erased, [name for name in sources if name != erased]).items()
}
run.save(
    "leace_falls", analysis.summarise(analysis.estimates(effects, ["erased", "fall in"]), "fall")
)

readable = analysis.readable(grid.loc["nothing"], FLEED)
verdict = analysis.UNTESTABLE
if len(readable) > 1:
    each = [list(falls(e, [n for n in readable if n != e]).values()) for e in readable]
    own, to_erased, at_random = np.mean(each, axis=0)
    verdict = analysis.below(own, 0.05) & analysis.above(to_erased - at_random, 0)
run.judge("leace-selective", verdict, set(FLEED) - set(readable))

# %%
effects = run.table("leace_falls")
figure, ax = plots.figure(height=2.8)
plots.intervals(effects, ax, "erased", "fall", "fall in", reference=0, xlabel="fall in AUROC")
ax.set_ylabel("erased")
plots.legend(figure)
page.figure(
    figure,
    "What erasing one domain costs the other domains' probes.",
    "Dots with intervals for the fall in AUROC after erasing each domain.",
)
mean = effects.groupby("fall in", sort=False)["fall"].mean().map(page.number)
page.say(
    f"On average the other probes lose {mean.iloc[0]} at home, and {mean.iloc[1]} on the erased",
    f"domain. A random erasure costs them {mean.iloc[2]} there.",
)
page.figure(
    matrices(run.table("leace"), columns=2, height=1.55, size=7),
    "The full grid of held-out AUROCs. Probes are in rows, and targets in columns.",
    "Heatmaps of transfer after erasing nothing, a random direction, and each domain.",
)

# %% [markdown]
# (sec-capacity)=
# ## The capacity model
#
# Give each subset $c$ of domains a capacity $d_c$, and each probe $A$ a reliance
# $0 \le w_{A,c} \le d_c$ on it. The model predicts AUROC above chance from the subsets that hold
# the probe's domain and the target $B$, and that survive the erasure of $E$:
#
# $$
# P(A, B \mid E) = \sum_{c \,\ni\, A, B;\; c \,\not\ni\, E} w_{A,c} .
# $$ (eq-capacity)
#
# It minimises the squared error plus $\lambda \sum_c d_c$. There are far more unknowns than cells.
# The penalty also charges a large subset no more than a small one, though the large one explains
# more cells.

# %% tags=["measure"]
modelled = dict(list(domains.items())[: analysis.MOST_DOMAINS])
trained = [name for name in sources if name in modelled]
cells = grid.loc[["nothing", *trained], trained, list(modelled)]
capacity, penalty = analysis.CapacityModel(cells.index), run.settings.capacity_penalty
refits = range(1 + run.settings.draws // 10)
fitted = np.array([capacity.fit(cells[draw].to_numpy(), penalty) for draw in refits])

members = [
    "".join("x" if name in subset else "." for name in modelled) for subset in capacity.subsets
]
table = analysis.summarise(pd.DataFrame(fitted.T, pd.Index(members, name="members")), "capacity")
table["subset"] = [" + ".join(subset) for subset in capacity.subsets]
table["in_draws"] = (fitted[1:] > 1e-3).mean(0)
run.save("capacity", table.sort_values("capacity", ascending=False, kind="stable"))

# %%
largest = run.table("capacity").head(20)
names = list(run.table("leace")["test"].unique()[: len(largest["members"].iloc[0])])
figure, (bars, dots) = plots.figure(1, 2, height=4.0, sharex=True)
plots.subsets(largest, bars, dots, names)
page.figure(
    figure,
    "The twenty subsets with most capacity, with 95% intervals from bootstrap refits. Black "
    "dots mark each subset's domains.",
    "A bar chart of capacities above a dot matrix of subset membership.",
)
page.say(
    "The number of these twenty that receive capacity in at least 95% of the refits is",
    f"{(largest['in_draws'] >= 0.95).sum()}.",
)

# %% [markdown]
# Does the patchwork predict cells that it was not fitted to? We compare it with a model that has
# only the general subset, and one that has only the single domains.

# %% tags=["measure"]
auroc = cells[0].to_numpy()
index = cells.index.to_frame()
informative = ((index["erased"] != index["train"]) & (index["erased"] != index["test"])).to_numpy()
rivals = {
    "every subset": capacity,
    "general only": analysis.CapacityModel(cells.index, [len(modelled)]),
    "specific only": analysis.CapacityModel(cells.index, [1]),
}
penalties = [1e-4, 1e-3, 1e-2, 1e-1, 1.0]
errors = [
    {"subsets": name, "λ": weight, "error": rival.held_out_error(auroc, weight, informative)}
    for name, rival in rivals.items()
    for weight in penalties
]
run.save("capacity_errors", errors)
by_penalty = [
    {"λ": weight, "size": size, "share": share}
    for weight in penalties
    for size, share in enumerate(capacity.shares(capacity.fit(auroc, weight)), start=1)
]
run.save("capacity_penalties", by_penalty)

# %%
errors, by_penalty = run.table("capacity_errors"), run.table("capacity_penalties")
figure, (left, right) = plots.figure(2, height=2.7)
plots.curves(errors, left, "λ", "error", "subsets", None, "error on held-out cells")
left.set_xscale("log")
left.set(
    ylim=(0, None),
    xticks=errors["λ"].unique(),
    xticklabels=[f"{x:g}" for x in errors["λ"].unique()],
)
by_penalty["λ"] = by_penalty["λ"].map("λ = {:g}".format)
plots.curves(by_penalty, right, "size", "share", "λ", None, "share of capacity")
right.set_xlabel("domains in the subset")
for ax in (left, right):
    ax.legend()
page.figure(
    figure,
    "Left: root mean squared error in AUROC on held-out "
    "cells. Right: how the penalty moves the answer.",
    "Two line charts: held-out error against the "
    "penalty, and share of capacity against subset size.",
)
least = errors.groupby("subsets", sort=False)["error"].min()
page.say(
    "At each model's best penalty, the error is",
    page.listed(f"{page.number(error)} with {name}" for name, error in least.items()) + ".",
    "The two rivals are weak by design: one predicts chance after any erasure, and the other",
    "predicts no transfer at all.",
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

# %% tags=["measure"]
shares = np.array([capacity.shares(draw) for draw in fitted]).T
method = {"sources": trained, "alpha": run.settings.alpha, "penalty": penalty}
null = study.general_only(modelled, analysis.capacity_shares, **method)
sizes = pd.Index(np.arange(len(modelled)) + 1, name="size")
measured = analysis.summarise(pd.DataFrame(shares, sizes), "share").assign(kind="measured")
simulated = pd.DataFrame(np.vstack([np.nanmean(null, axis=0), null]).T, sizes)
simulated = analysis.summarise(simulated, "share").assign(kind="general-only")
run.save("capacity_shares", pd.concat([measured, simulated]))

verdict = analysis.beyond_null(shares[1:-1].sum(0), null[:, 1:-1].sum(1))
run.judge("intermediate", verdict.provided(len(readable) > 1), set(FLEED) - set(readable))
run.finish()

# %%
shares = run.table("capacity_shares")
figure, ax = plots.figure(height=2.8)
plots.curves(shares, ax, "size", "share", "kind", None, "share of capacity")
ax.set_xlabel("domains in the subset")
plots.legend(figure)
page.figure(
    figure,
    "Capacity by subset size in the model, and in worlds that hold one general direction. Bands "
    "hold 95% of the bootstrap refits and of the worlds.",
    "Two curves of the share of capacity against subset size: measured and simulated.",
)
between = shares[shares["size"].between(2, shares["size"].max() - 1)].groupby("kind")["share"].sum()
page.say(
    f"Intermediate subsets take {between['measured']:.0%} of the capacity in the model.",
    f"In worlds where the true share is zero, the method gives them {between['general-only']:.0%}.",
    "That leaves no room for any model to beat the "
    "simulation, so the method cannot support the claim."
    if between["general-only"] > 0.95
    else "",
)

# %% [markdown]
# ## Verdicts

# %%
page.verdicts(run.claims())

# %% [markdown]
# ## Limits
#
# - The paper gives neither its solver nor its $\lambda$. The problem is convex, but many solutions
#   fit equally well, and an interior-point solver returns a blend of them.
# - Capacity is measured in AUROC, not in dimensions, and AUROC does not really add.
# - Failing to beat the simulation does not show that intermediate directions are absent. It shows
#   that this method cannot tell.
