# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Stratified INLP
#
# Are there directions that serve every domain, and others that serve only one?
#
# The paper finds both, by removing the general directions first and probing what is left. It takes
# that as evidence for the two ends of a spectrum.
#
# We ask one thing more: would the same procedure find "specific" directions in a model that has
# none?

# %% tags=["parameters"]
profile = "quick"  # quick, cpu, paper or a YAML file. It supplies each value left as None.
model = None  # A Hugging Face id or a folder.
corpus = None  # "builtin" or "public".
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
alpha = None  # The probes' ridge penalty.
hierarchy = None  # [[domains or "all", count], ...], removed in that order.
specific_directions = None  # How many to take from each domain afterwards.
null_repeats = None  # How many general-only worlds to simulate.
out = None  # The run's folder; by default, one under runs/.

# %%
import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, plots
from truth_spectrum.data.domains import FLEED, TEN

run, page = ts.open_chapter("05_inlp", globals())

# %% [markdown]
# ## The method
#
# Iterative null-space projection {cite:p}`ravfogel2020` fits a probe, takes its unit direction $v$,
# and removes that direction from every row:
#
# $$
# x \leftarrow x - (v^\top x)\, v .
# $$ (eq-projection)
#
# Repeating this gives orthogonal directions. The stratified version runs it first on all domains
# pooled, then on chosen subsets, and last on each domain alone. As in the paper, the activations
# are raw and the probes have no intercept.
#
# In this known case, three domains share one direction. A and B each have another of their own, and
# C has nothing more.

# %% tags=["measure"]
study = run.study()
general, of_a, of_b = 3 * np.eye(30)[:3]
toy = analysis.planted({"A": general + of_a, "B": general + of_b, "C": general})
toy_probes = analysis.inlp_probes(toy, [("all", 1)], specific=1, alpha=1e-2)
run.save("inlp_toy", analysis.summarise(analysis.inlp_transfer(toy_probes, toy)))


# %%
def named(table: pd.DataFrame) -> pd.DataFrame:
    short = table["train"].str.replace(r"(\w{3})\w*(?= \+)|(?<=\+ )(\w{3})\w*", r"\1\2", regex=True)
    return table.assign(direction=short + " " + table["rank"].astype(str))


figure, ax = plots.figure(height=1.9)
plots.heatmap(named(run.table("inlp_toy")), ax, row="direction")
page.figure(
    figure,
    "The first direction serves all three domains. "
    "But it blends in A's and B's own, so removing it "
    "leaves traces: their directions reverse on each "
    "other, and C gains one that was never planted.",
    "A heatmap of four directions tested on three planted domains.",
    synthetic=True,
)

# %% [markdown]
# (sec-general)=
# ## Shared directions
#
# The whole procedure runs five times, each time without one fold, and each direction is scored on
# the fold that it never saw.

# %% tags=["measure"]
domains = study.domains(size=run.settings.spectrum_rows)
method = {
    "hierarchy": run.settings.hierarchy,
    "specific": run.settings.specific_directions,
    "alpha": run.settings.inlp_alpha,
}
directions = analysis.inlp_probes(domains, **method)
cells = analysis.inlp_transfer(directions, domains)
accuracy = [analysis.accuracy_at_zero(directions[key[:3]], domains[key[3]]) for key in cells.index]
run.save("inlp", analysis.summarise(cells).assign(accuracy=accuracy))

own = analysis.transfer(analysis.fit_each(domains, study.fit), domains)
readable = analysis.readable(own, TEN)
left_out, testable = set(TEN) - set(readable), len(analysis.readable(own, FLEED)) > 1
if ("shared", "all", 1) in directions:
    worst = cells.loc["shared"].loc["all"].loc[1].loc[readable].min()
    run.judge("inlp-general", analysis.above(worst, 0.60).provided(testable), left_out)
else:
    run.judge("inlp-general", analysis.UNTESTABLE, note="The hierarchy has no stage for all.")

# %%
inlp = named(run.table("inlp"))
shared = inlp[inlp["stage"] == "shared"]
if len(shared):
    figure, axes = plots.figure(2, height=1.6 + 0.2 * shared["direction"].nunique(), sharey=True)
    for ax, value, title in zip(
        axes, ("auroc", "accuracy"), ("AUROC", "accuracy at zero"), strict=True
    ):
        plots.heatmap(shared, ax, row="direction", value=value, size=6.5)
        ax.set_title(title)
    page.figure(
        figure,
        "Every shared direction, in the order of removal, on every domain.",
        "Two heatmaps of the shared directions: AUROC and accuracy.",
    )
    first = shared[shared["direction"] == shared["direction"].iloc[0]].set_index("test")["auroc"]
    page.say(
        f"The first direction ranges from {page.number(first.min())} "
        f"on {page.listed([first.idxmin()])}",
        f"to {page.number(first.max())} on {page.listed([first.idxmax()])}.",
    )

# %% [markdown]
# (sec-specific)=
# ## Specific directions
#
# "Self" is a direction's score on the domain that it came from, and "Other" is its mean on the
# rest.
#
# The paper reports the accuracy of $v^\top x > 0$. That can fake specificity: another domain may
# sit wholly on one side of zero, and score 0.5 while being ranked perfectly. AUROC has no
# threshold.

# %%
specific = inlp[inlp["stage"] == "specific"].copy()
specific["on"] = np.where(specific["train"] == specific["test"], "Self", "Other")
means = specific.groupby(["on", "train"], sort=False)[["auroc", "accuracy"]].mean().reset_index()
means = pd.concat([means[means["on"] == "Self"], means[means["on"] == "Other"]])
figure, (left, right) = plots.figure(2, height=3.0, sharex=True, sharey=True)
plots.intervals(means, left, "train", "auroc", "on")
plots.intervals(means, right, "train", "accuracy", "on", xlabel="accuracy at zero")
plots.legend(figure)
page.figure(
    figure,
    "Each domain's specific directions, averaged, at home and elsewhere.",
    "Dot charts of Self and Other scores for each domain, by AUROC and by accuracy.",
)
figure, ax = plots.figure(height=1.3 + 0.14 * specific["direction"].nunique())
plots.heatmap(specific, ax, row="direction", size=6.5)
page.figure(
    figure,
    "The AUROC of every specific direction on every domain.",
    "A tall heatmap of the specific directions, in which a diagonal band would mean specificity.",
)
away = specific[specific["on"] == "Other"].sort_values("auroc")
page.say(
    "Other is a mean, in which transfer and reversal cancel. Its cells run from",
    " to ".join(
        f"{page.number(cell.auroc)} ({page.listed([cell.direction])} on {page.listed([cell.test])})"
        for cell in away.iloc[[0, -1]].itertuples()
    )
    + ".",
)

# %% [markdown]
# (sec-inlp-null)=
# ## Would one direction look the same?
#
# We simulate worlds in which a single direction is the only signal. Each domain keeps its number of
# rows, its mean, its covariance and its in-domain AUROC. Then the whole analysis runs again.
#
# A gap between Self and Other can survive there, because each domain has different noise, and so a
# different best way to read the same signal.

# %% tags=["measure"]
at_home, elsewhere = analysis.self_and_other(cells, readable)
if len(readable) > 1:
    null = study.general_only(domains, analysis.specificity, names=readable, **method)
    run.save("inlp_null", pd.DataFrame(null, columns=["Self", "Other"]))
    measured = {"Self": at_home, "Other": elsewhere, "Self less Other": at_home - elsewhere}
    run.save("inlp_specificity", analysis.summarise(analysis.estimates(measured, "score")))
    verdict = analysis.beyond_null(at_home - elsewhere, null[:, 0] - null[:, 1])
else:
    verdict = analysis.UNTESTABLE
run.judge("inlp-specific", verdict.provided(testable), left_out)
run.finish()

# %%
if run.has("inlp_null"):
    null, measured = run.table("inlp_null"), run.table("inlp_specificity")
    null["Self less Other"] = null["Self"] - null["Other"]
    figure, axes = plots.figure(2, height=1.9)
    for ax, rows, reference in zip(axes, (measured[:2], measured[2:]), (0.5, 0), strict=True):
        plots.intervals(rows.assign(kind="measured"), ax, "score", hue="kind", reference=reference)
        worlds = null[rows["score"]].set_axis(np.arange(len(rows)) + 0.25, axis=1)
        worlds = worlds.melt(var_name="at").assign(kind="general-only")
        plots.scatter(worlds, ax, "value", "at", "kind")
    plots.legend(figure)
    page.figure(
        figure,
        f"The measurement beside {len(null)} simulated worlds, over the readable domains.",
        "Measured Self and Other scores with intervals, above grey dots from the simulation.",
    )
    page.say(
        f"Self exceeds Other by {page.with_interval(measured.iloc[2])} in the model, and by",
        f"{page.number(null['Self less Other'].mean())} "
        "on average in worlds with no specific direction.",
    )
else:
    page.say("Fewer than two domains are readable, so there is nothing to compare.")

# %% [markdown]
# ## Verdicts

# %%
page.verdicts(run.claims())

# %% [markdown]
# ## Limits
#
# - The paper gives three different sets of counts for its hierarchy. The default is that of its
#   section 7.1.
# - Each direction is fitted to what the earlier ones left, so small errors grow. In a small domain,
#   rounding or the solver's tolerance can turn or replace the later specific directions. Read their
#   means, and not their single cells.
# - The simulation is Gaussian, with a shrunk covariance, and its rows are not paired. It rules out
#   one simple rival, and not every one.
# - A direction can be specific because it reads a domain's wording and not its truth. The
#   [audit](#sec-audit) shows where that is possible.
