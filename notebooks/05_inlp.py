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
hierarchy = None  # [[domains or "all", count], ...], removed in that order.
specific_directions = None  # How many to take from each domain afterwards.
inlp_alpha = None  # The penalty of INLP's own probes.
null_repeats = None  # How many general-only worlds to simulate; 0 for none.
out = None  # The run's folder; by default, one under runs/.

# %% tags=["setup"]
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import truth_spectrum as ts
from truth_spectrum import analysis, experiment, plots, show
from truth_spectrum.data.domains import BENCHMARKS, CLAIMS

results = ts.open_chapter("05_inlp", globals())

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
acts = {name: domain.sample(spectrum_rows, seed) for name, domain in acts.items()}
results.describe(acts)
folded = analysis.deal(acts, seed, draws)

# %% [markdown]
# ## The method
#
# Iterative null-space projection {cite:p}`ravfogel2020` fits a probe, takes its unit direction $v$,
# and removes that direction from every row $x$:
#
# $$
# x \leftarrow x - (v^\top x)\, v .
# $$ (eq-projection)
#
# Repeating this gives directions at right angles to each other. As in the paper, the activations
# are raw and the probes have no intercept. Here is the whole loop.


# %% tags=["analysis"]
def project_out(x: np.ndarray, honest: np.ndarray, count: int, penalty: float) -> np.ndarray:
    directions = []
    for _ in range(count):
        fitted = LogisticRegression(alpha=penalty * len(x), fit_intercept=False, tol=1e-10)
        w = fitted.fit(x, honest).coef_[0]
        v = w / np.linalg.norm(w)
        x = x - np.outer(x @ v, v)
        directions.append(v)
    return np.array(directions)


# %% [markdown]
# The stratified version runs that loop first on all domains pooled, then on chosen subsets, and
# last on each domain alone.
#
# In this known case, three domains share one direction. A and B each have another of their own, and
# C has nothing more. The library's shared directions should be the loop's.

# %% tags=["analysis"]
general, of_a, of_b = 3 * np.eye(30)[:3]
toy = analysis.deal(analysis.planted({"A": general + of_a, "B": general + of_b, "C": general}))
pooled = analysis.pool(toy.values())

two = ts.StratifiedINLP([("all", 2)], specific=0, alpha=1e-2)
two.fit(pooled.x, pooled.honest, domain=["pooled"] * len(pooled))
assert np.allclose(two.directions_, project_out(pooled.x, pooled.honest, 2, 1e-2), atol=1e-3)

# %% [markdown]
# Now we take one shared direction and then one from each domain, and test each on every domain.

# %% tags=["analysis"]
AXES = ["stage", "train", "rank"]
toy_probes = analysis.inlp_probes(ts.StratifiedINLP([("all", 1)], specific=1, alpha=1e-2), toy)
results.save("inlp_toy", analysis.score(toy_probes, toy, AXES))


# %%
def named(table: pd.DataFrame) -> pd.DataFrame:
    """With a short name for each direction: what it was trained on, and its rank there."""
    sources = table["train"].str.split(" + ", regex=False)
    short = ["+".join(name[:3] for name in names) if names[1:] else names[0] for names in sources]
    ranks = "\N{NO-BREAK SPACE}" + table["rank"].astype(str)
    return table.assign(direction=short + ranks.to_numpy(object))


if results.has("inlp_toy"):
    show.figure(
        plots.heatmap(named(results.table("inlp_toy")), "direction", column_label="tested on"),
        "Held-out AUROC of each direction. “all 1” is the first direction of the pooled domains.",
        "Synthetic data.",
    )

# %% [markdown]
# The first direction serves all three domains. But it blends in A's and B's own, so removing it
# leaves traces: their directions reverse on each other, and C gains one that was never planted.
#
# (sec-general)=
# ## Shared directions
#
# On the model, the whole procedure runs five times, each time without one fold. Each direction is
# scored on the fold that it never saw.
#
# The paper reports the accuracy of $v^\top x > 0$, so we measure that beside the AUROC.

# %% tags=["analysis"]
inlp = ts.StratifiedINLP(hierarchy, specific_directions, inlp_alpha)
directions = analysis.inlp_probes(inlp, folded)
cells = analysis.score(directions, folded, AXES)
accuracy = analysis.point(analysis.accuracy_at_zero(directions, folded)).to_series()
results.save("inlp", analysis.summarise(cells).join(accuracy.rename("accuracy"), [*AXES, "test"]))

# %%
found = named(results.table("inlp"))
shared = found[found["stage"] == "shared"]
for value, caption in {"auroc": "AUROC", "accuracy": "Accuracy at zero"}.items():
    kept = ["direction", "test", value, *(["low", "high"] if value == "auroc" else [])]
    show.figure(
        plots.heatmap(shared[kept], "direction", value=value, column_label="tested on"),
        f"{caption} of every shared direction, in the order of removal. A direction is named by "
        "the domains that it was trained on, cut to three letters, and its rank among theirs.",
        results.context(),
    )
if len(shared):
    first = shared[shared["direction"] == shared["direction"].iloc[0]].set_index("test")["auroc"]
    show.numbers(worst=first.min(), worst_domain=show.listed([first.idxmin()]), best=first.max())

# %% [markdown]
# The first direction's AUROC ranges from {glue:text}`worst`, on {glue:text}`worst_domain`, to
# {glue:text}`best`.
#
# The paper's Figure 21 uses other counts than its text, and adds a stage for the three benchmarks.
# We draw that version too, starting from the same general directions.

# %% tags=["analysis"]
of_all = {source: folds for source, folds in directions.items() if source[:2] == ("shared", "all")}
figure_21 = [(BENCHMARKS, 3), (CLAIMS, 4), (["definitional", "empirical", "fictional"], 10)]
width = next(iter(acts.values())).x.shape[1]
if set(CLAIMS) <= acts.keys() and width > len(of_all) + 17:
    stages = analysis.inlp_probes(ts.StratifiedINLP(figure_21, 0, inlp_alpha), folded, of_all)
    results.save("inlp_stages", analysis.score(stages, folded, AXES))

# %%
if results.has("inlp_stages"):
    show.figure(
        plots.heatmap(named(results.table("inlp_stages")), "direction", column_label="tested on"),
        "AUROC of the shared directions under the hierarchy of the paper's Figure 21.",
        results.context(),
    )

# %% [markdown]
# (sec-specific)=
# ## Specific directions
#
# After the shared directions are gone, each domain is probed alone. "Self" is such a direction's
# score on the domain that it came from, and "Other" is its mean on the rest.
#
# Accuracy at zero can fake specificity. Another domain may sit wholly on one side of zero, and
# score 0.5 while being ranked perfectly. AUROC has no threshold, so it cannot be fooled that way.

# %%
specific = found[found["stage"] == "specific"].rename(columns={"auroc": "AUROC"})
specific["on"] = np.where(specific["train"] == specific["test"], "Self", "Other")
means = specific.groupby(["train", "on"], sort=False)[["AUROC", "accuracy"]].mean().reset_index()
means = means.melt(["train", "on"], var_name="measure", value_name="score")
show.figure(
    plots.intervals(means, "train", "score", hue="on", by="measure", label="score"),
    "Each domain's specific directions, averaged, at home and elsewhere.",
    results.context(),
)

# %% [markdown]
# Other is a mean, in which transfer and reversal cancel. So here is every cell. Specific directions
# would make a blue band down the diagonal, and nothing else.

# %%
every = specific[["direction", "test", "AUROC", "low", "high"]]
show.figure(
    plots.heatmap(every, "direction", value="AUROC", column_label="tested on"),
    "The AUROC of every specific direction on every domain.",
    results.context(),
)
away = specific.loc[specific["on"] == "Other", "AUROC"]
show.numbers(lowest_other=away.min(), highest_other=away.max())

# %% [markdown]
# The cells behind Other run from {glue:text}`lowest_other` to {glue:text}`highest_other`.
#
# (sec-inlp-null)=
# ## Would one direction look the same?
#
# We simulate *general-only worlds*, in which a single direction is the only signal. Each domain
# keeps its number of rows, its mean, its covariance, and its AUROC under its own probe. Then the
# whole analysis runs again.
#
# A gap between Self and Other can survive there. Each domain has different noise, and so a
# different best way to read the same signal.


# %% tags=["analysis"]
def specific_auroc(domains: dict) -> object:
    return analysis.specific_transfer(analysis.inlp_probes(inlp, domains), domains)


classifier = ts.LogisticProbe(alpha) if probe == "logistic" else ts.named_probe(probe)
judged = experiment.of_paper(folded) or folded
own = analysis.own_auroc(classifier, judged)
readable = analysis.readable(own, judged)

# %% tags=["analysis"]
null = None
if null_repeats and len(readable) > 1:
    worlds = analysis.general_only(classifier, judged, null_repeats, seed)
    null = analysis.stack(dict(enumerate(map(specific_auroc, worlds))), "world")
    in_worlds = analysis.point(analysis.self_and_other(null, readable))
    results.save("inlp_null", in_worlds.to_pandas().T)

# %% [markdown]
# For the model we keep two things, under each deal of the folds: how the first general direction
# does, and how the specific ones do. Your own files take no part in either.


# %% tags=["analysis"]
def first_and_specific(domains: dict) -> object:
    probes = directions if domains is folded else analysis.inlp_probes(inlp, domains)
    return analysis.first_and_specific(probes, domains)


by_seed = experiment.for_verdicts(first_and_specific, folded, seeds)
measured = first_and_specific(folded) if by_seed is None else by_seed.isel(seed=0, drop=True)
results.save("inlp_specificity", analysis.self_and_other(measured, readable))

# %%
if results.has("inlp_null"):
    null_table, measured_table = results.table("inlp_null"), results.table("inlp_specificity")
    null_table["Self less Other"] = null_table["Self"] - null_table["Other"]
    bands = pd.DataFrame(analysis.null_band(null_table[name]) for name in measured_table["score"])
    show.figure(
        plots.intervals(measured_table.join(bands), "score", reference=None),
        f"The model, over a grey band that holds 95% of {len(null_table)} general-only worlds. "
        "Only the readable domains count.",
        results.context(),
    )
    show.numbers(gap=show.interval(measured_table.iloc[2]), null_gap=bands["null"].iloc[2])

# %% [markdown]
# Self exceeds Other by {glue:text}`gap` in the model, and by {glue:text}`null_gap` on average in
# worlds with no specific direction.
#
# ## Verdicts

# %% tags=["analysis"]
if by_seed is not None:
    results.save_estimates("own", own)
    results.save_estimates("directions", by_seed)
    results.save_estimates("specific null", null)

# %%
show.verdicts(results.verdicts())

# %% [markdown]
# ## Limits
#
# - The paper gives three different sets of counts for its hierarchy. The default is that of its
#   section 7.1.
# - Each direction is fitted to what the earlier ones left, so small errors grow. In a small domain,
#   rounding or the solver's tolerance can turn or replace the later specific directions. Read their
#   means, and not their single cells.
# - A direction that serves every domain need not be one that they share: a probe can add up
#   unrelated directions. [Chapter 6b](06b_spectrum) tells the two apart.
# - Whether a domain is readable is decided on this chapter's rows, which may be a sample. So one
#   that scores near 0.65 can count here and not in chapter 2, or the reverse.
# - The simulation is Gaussian, with a shrunk covariance, and its rows are not paired. It rules out
#   one simple rival, and not every one.
# - A direction can be specific because it reads a domain's wording and not its truth. The
#   [audit](#sec-audit) shows where that is possible.

# %% tags=["finish"]
ts.finish_chapter(results, globals())
