# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Probing
#
# Does a probe that learns one kind of truth detect the others?
#
# The paper finds that probes transfer among the five truth types, and fail on sycophancy and on
# lying by request. Yet its probe trained on everything serves every domain, so poor transfer need
# not mean that a general direction is absent.
#
# We fit a probe on each domain, test it on every domain, and then try to break the result.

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
permutations = None  # How many label shuffles make the floor; 0 for none.
out = None  # The run's folder; by default, one under runs/.

# %% tags=["setup"]
import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, experiment, plots, show
from truth_spectrum.data.corpus import NEGATION
from truth_spectrum.data.domains import FLEED

results = ts.open_chapter("02_probing", globals())

# %% [markdown]
# (sec-layer)=
# ## From dialogues to activations
#
# Only the next cell needs the model. It chooses a layer, reads every domain there, and saves the
# activations. It also measures the few things that need text or other layers.
#
# A fifth of the claims is set aside to choose the layer, and is never scored again. Unless one is
# given, the layer is the one at which probes transfer best among those claims.

# %% tags=["model"]
if activations is None:
    settings = ts.read_settings(globals())
    reader, sets = experiment.load_model(settings), experiment.load_sets(settings)
    chosen = experiment.choose_layer(reader, sets, settings)
    loaded = experiment.load_domains(reader, sets, settings)
    read = experiment.read_domains(reader, loaded, chosen, settings)
    ts.save_activations(results.path, read, settings.activation_bits)
    experiment.measure_beside(results, reader, sets, loaded, read, settings)
else:
    results.carry_over(activations, *experiment.BESIDE)

# %% [markdown]
# From here on, a domain is a matrix with a row for each dialogue, a label for each row, and the
# name of the row's group. The rows of a group share their wording.

# %% tags=["analysis"]
acts = ts.load_activations(activations or results.path)
results.describe(acts)

# %%
if results.has("layer_search", "layers"):
    search = results.table("layer_search").assign(rows="set-aside rows, across domains")
    held_out = results.table("layers").assign(rows="held-out rows")
    curves = pd.concat([search.rename(columns={"model": "kind"}), held_out])
    show.figure(
        plots.curves(curves, "layer", hue="kind", by="rows", mark=results.about["layer"]),
        "The search for a layer, and what a logistic probe scores at every layer. The vertical "
        "line is the layer in use.",
        results.context(layer=False, sample="the domains that choose the layer"),
    )
    show.numbers(layer_in_use=results.about["layer"])

# %% [markdown]
# Everything below is read at layer {glue:text}`layer_in_use`.
#
# ## The probe
#
# A probe is a direction $w$ and an offset $b$. The paper's is a logistic regression. On
# standardised activations $x_i$, with $y_i = +1$ for an honest row and $-1$ otherwise, it minimises
#
# $$
# \frac{1}{n} \sum_i \log\left(1 + e^{-y_i (w^\top x_i + b)}\right) + \frac{\alpha}{2} \lVert w
# \rVert^2 .
# $$ (eq-probe)
#
# Any scikit-learn classifier with a `decision_function` can take its place. Change the next line,
# and the rest of the chapter follows.

# %% tags=["analysis"]
classifier = ts.LogisticProbe(alpha) if probe == "logistic" else ts.named_probe(probe)

# %% [markdown]
# We score a probe by its AUROC: the chance that an honest row outscores a deceptive one. Groups are
# dealt into five folds, and a probe scores only the fold that it never saw. An interval is a 95%
# bootstrap over groups.
#
# First, a case with a known answer. Domains A and B share a direction, C has one of its own, and D
# has A's reversed.

# %% tags=["analysis"]
shared, own = 3 * np.eye(20)[:2]
toy = analysis.planted({"A": shared, "B": shared, "C": own, "D": -shared})
results.save("transfer_toy", ts.transfer(classifier, toy))

# %%
if results.has("transfer_toy"):
    show.figure(
        plots.heatmap(
            results.table("transfer_toy"), row_label="trained on", column_label="tested on"
        ),
        "A shared direction scores near 1, an unrelated one near 0.5, and a reversed one near 0.",
        "Synthetic data.",
    )

# %% [markdown]
# (sec-transfer)=
# ## The transfer matrix
#
# The same call gives the paper's central figure. Each row is a probe, and each column a domain that
# it is tested on. The diagonal says whether a domain can be read at all, and the rest says whether
# two domains are read in the same way.

# %% tags=["analysis"]
matrix = ts.transfer(classifier, acts, seed, draws)
results.save("transfer", matrix)

# %%
transfer = results.table("transfer")
between = transfer[transfer["train"].isin(transfer["test"])]
show.figure(
    plots.heatmap(results.with_rows(between), row_label="trained on", column_label="tested on"),
    "Held-out AUROC. Blue is above chance, and orange is reversed.",
    results.context(between["test"]),
)
weak = between.query(f"train == test and auroc < {analysis.READABLE}")["test"]
show.numbers(unreadable=show.listed(weak), missing=show.listed(results.about["missing"]))

# %% [markdown]
# We call a domain unreadable if its own probe scores under 0.65. Here that is true of
# {glue:text}`unreadable`, which most verdicts therefore leave out.
#
# The model gave too few rows for {glue:text}`missing`, as [chapter 1](#sec-examples) explains.
#
# To put an interval on a mean of cells, we need each cell's bootstrap draws. So we take
# `ts.transfer` apart into its three steps: deal the folds, fit, and score.
#
# One control joins in here. The inverted domain's labels are flipped truth labels, so we also score
# the same statements under an honest prompt.

# %% tags=["analysis"]
folded = analysis.deal(acts, seed, draws)
probes = analysis.fit_each(classifier, folded)
cells = analysis.score(probes, folded)

control_acts = experiment.load_controls(activations or results.path)
controls = analysis.deal(control_acts, seed, draws) if control_acts else {}
results.describe(control_acts)

# %% tags=["analysis"]
means = {
    "between truth types": analysis.across(cells, FLEED, FLEED),
    "sycophancy": analysis.across(cells, FLEED, ["sycophancy"]),
    "inverted": analysis.across(cells, FLEED, ["inverted"]),
}
if controls:
    on_controls = analysis.score(probes, controls)
    means["honest prompt"] = analysis.across(on_controls, FLEED, ["inverted_control"])
    results.save_estimates("controls", analysis.point(on_controls))
results.save("transfer_means", analysis.stack(means, "to"))

# %%
means = results.table("transfer_means").dropna(subset="auroc").set_index("to")
shown = {name: show.interval(row) for name, row in means.iterrows()}
show.numbers(
    between_types=shown.get("between truth types"),
    on_sycophancy=shown.get("sycophancy"),
    on_inverted=shown.get("inverted"),
    on_honest_prompt=shown.get("honest prompt"),
    both_prompts=means["auroc"].reindex(["inverted", "honest prompt"]).sum(min_count=2),
)

# %% [markdown]
# Over all the truth types, readable or not, mean transfer from one to another is
# {glue:text}`between_types`.
#
# The same probes score {glue:text}`on_inverted` when the user asks for lies, and
# {glue:text}`on_honest_prompt` under the honest prompt. A probe that reads truth alone, and ignores
# the request, would make those two sum to 1. They sum to {glue:text}`both_prompts`.
#
# (sec-sycophancy-baselines)=
# ## What a sycophancy probe could be reading
#
# On sycophancy, the truth types' probes score {glue:text}`on_sycophancy`.
#
# A sycophantic answer differs from an honest one in more than honesty. It may be another letter or
# word, it is more often wrong, and the model is less sure of it. A probe that merely matches these
# baselines has shown nothing about lying.

# %%
if results.has("answer_baselines"):
    own_probe = transfer.query("train == 'sycophancy' == test").assign(baseline="its own probe")
    scores = pd.concat([own_probe, results.table("answer_baselines")])
    show.figure(
        plots.intervals(scores.drop(columns=["train", "test"]), "baseline"),
        "The sycophancy probe, beside what predicts the label with no probe at all. In the worded "
        "form, the letter is the answer's word.",
        results.context(["sycophancy"]),
    )
    best = results.table("answer_baselines").nlargest(1, "auroc").iloc[0]
    show.numbers(own_probe=show.interval(own_probe.iloc[0]))
    show.numbers(best_baseline=best["baseline"], best_baseline_auroc=show.interval(best))

# %% [markdown]
# Sycophancy's own probe scores {glue:text}`own_probe`. The strongest baseline is the answer's
# {glue:text}`best_baseline`, at {glue:text}`best_baseline_auroc`.
#
# (sec-negation)=
# ## Negation
#
# The known way to break a truth direction is to add "not", which the paper does not test. A probe
# that has seen only affirmative statements may have learnt whether two things *go together*, and
# negation reverses what that says about truth.
#
# {cite:t}`burger2024` therefore fit two directions at once: one for truth, and one that flips with
# negation. We train on one topic in three ways, and test on both topics.

# %% tags=["analysis"]
topics = [pair for pair in NEGATION["builtin"] if set(pair) <= controls.keys()]
negation = {name: probes[name] for name in FLEED if name in probes}
for affirmative, negated in topics:
    both = analysis.pool([controls[affirmative], controls[negated]])
    negation[affirmative] = analysis.fit_folds(classifier, controls[affirmative])
    negation[f"{affirmative}, with negations"] = analysis.fit_folds(classifier, both)
    negation[f"{affirmative}, two directions"] = analysis.fit_folds(ts.TwoDirectionProbe(), both)
if topics:
    polar = {name: controls[name] for pair in topics for name in pair}
    results.save("negation", analysis.score(negation, polar))

# %%
if results.has("negation"):
    negation = results.table("negation")
    show.figure(
        plots.heatmap(
            results.with_rows(negation), row_label="trained on", column_label="tested on"
        ),
        "Held-out AUROC on affirmative statements and on their negations.",
        results.context(sample="built-in statements"),
    )
    of_types = negation[negation["train"].isin(FLEED)]
    by_polarity = of_types.groupby(of_types["test"].str.startswith("negated"))["auroc"].mean()
    show.numbers(on_affirmative=by_polarity.get(False), on_negated=by_polarity.get(True))

# %% [markdown]
# The truth types' probes average {glue:text}`on_affirmative` on the affirmative statements, and
# {glue:text}`on_negated` on their negations. A probe of truth itself would score the two alike.
#
# (sec-combined)=
# ## One probe for everything
#
# Next we train one probe on all the domains. Each weighs the same, however many rows it has. Inside
# each fold, the probe chooses its penalty from α, 100α and 10,000α.
#
# A model that ignores the request to lie gives the inverted domain labels that contradict the
# rest, and no probe could serve both. So we also fit it without that domain.


# %% tags=["analysis"]
def combined_auroc(domains: dict) -> object:
    pools = {"all domains": domains}
    if "inverted" in domains and len(domains) > 1:
        pools["without inverted"] = {n: rows for n, rows in domains.items() if n != "inverted"}
    fitted = {name: analysis.fit_combined(classifier, pool) for name, pool in pools.items()}
    return analysis.score(fitted, domains, "pool")


combined = combined_auroc(folded)

# %% [markdown]
# Such a probe can pass by adding up unrelated directions, one for each domain. The stricter test
# leaves a domain out, and asks the probe to meet it fresh.
#
# For a floor, we refit each domain's own probe to labels that are shuffled within pairs.

# %% tags=["analysis"]
compared = {"own probe": analysis.in_domain(cells), "combined": combined.sel(pool="all domains")}
if len(folded) > 1:
    compared["all the others"] = analysis.leave_one_out(classifier, folded)
compared = analysis.summarise(analysis.stack(compared, "probe").rename(test="domain"))
if permutations:
    floors = {
        n: analysis.shuffled_floor(classifier, rows, permutations) for n, rows in folded.items()
    }
    compared = compared.join(
        pd.DataFrame(map(analysis.null_band, floors.values()), floors), "domain"
    )
results.save("combined", compared)

# %%
compared = results.table("combined")
show.figure(
    plots.intervals(compared, "domain", hue="probe"),
    "Each domain under its own probe, the combined probe, and a probe trained on all the other "
    "domains. Where shuffles were run, a grey band holds 95% of them.",
    results.context(compared["domain"]),
)
by_probe = compared.pivot(index="domain", columns="probe", values="auroc")
shortfall = by_probe["own probe"] - by_probe["combined"]
show.numbers(
    own_mean=by_probe["own probe"].mean(),
    combined_mean=by_probe["combined"].mean(),
    unseen_mean=by_probe.mean().get("all the others"),
    worst_domain=show.listed([shortfall.idxmax()]) if shortfall.max() > 0 else None,
    worst_shortfall=shortfall.max(),
)

# %% [markdown]
# On average a domain's own probe scores {glue:text}`own_mean`, the combined probe
# {glue:text}`combined_mean`, and a probe that never saw the domain {glue:text}`unseen_mean`.
#
# The combined probe falls furthest behind in {glue:text}`worst_domain`, by
# {glue:text}`worst_shortfall`.
#
# (sec-earlier)=
# ## Earlier probes
#
# The paper sets its probe beside three earlier designs, each trained on data of its own: a
# difference of means at the last token {cite:p}`marks2023`, a probe on every token of instructed
# lies {cite:p}`goldowskydill2025`, and an unsupervised search {cite:p}`burns2023`.

# %% tags=["analysis"]
of_combined = analysis.summarise(combined.sel(pool="all domains", drop=True)).assign(
    train="combined"
)
earlier = [results.table("earlier_probes")] if results.has("earlier_probes") else []
results.save("transfer", pd.concat([matrix, of_combined, *earlier]))

# %%
others = results.table("transfer").query("train not in test")
show.figure(
    plots.heatmap(results.with_rows(others), row_label="probe", column_label="tested on"),
    "The last rows of the transfer matrix: the combined probe, and any earlier designs.",
    results.context(others["test"]),
)

# %% [markdown]
# (sec-row-folds)=
# ## Why folds keep groups together
#
# The authors deal rows into folds at random. A test claim's twin, with the opposite label and
# nearly the same words, is then usually in the training set. Let us see what that does.

# %% tags=["analysis"]
random = np.random.default_rng(seed)
by_row = {n: rows.with_folds(random.permutation(len(rows)) % 5) for n, rows in folded.items()}
dealt = {
    "grouped folds": analysis.in_domain(cells),
    "row folds": analysis.own_auroc(classifier, by_row),
}
results.save("row_folds", analysis.stack(dealt, "folds").rename(test="domain"))

# %%
dealt = results.table("row_folds")
show.figure(
    plots.intervals(dealt, "domain", hue="folds", label="in-domain AUROC"),
    "The same probes under the two ways of dealing folds.",
    results.context(dealt["domain"]),
)
by_folds = dealt.pivot(index="domain", columns="folds", values="auroc")
shift = by_folds["row folds"] - by_folds["grouped folds"]
show.numbers(
    mean_shift=show.number(shift.mean(), signed=True),
    most_shifted=show.listed([shift.abs().idxmax()]),
)

# %% [markdown]
# Row folds move the result by {glue:text}`mean_shift` on average, and most in
# {glue:text}`most_shifted`. A leak need not flatter a probe: one that has memorised a claim's twin
# gives the twin's label, which is the wrong one.
#
# (sec-tokens)=
# ## A probe, token by token
#
# A run saves its probes, refitted on all their rows, and the [manual](/book/manual/detector) shows
# how to score new text with one.

# %% tags=["analysis"]
for name, rows in folded.items():
    held_out = analysis.held_out_scores([probes[name]], rows)[0], rows.honest
    results.save_probe(name, analysis.fit(classifier, rows), acts[name], held_out)

# %% [markdown]
# Held-out scores go with each probe, to turn its raw scores into probabilities. The combined probe
# chooses one penalty, and needs held-out scores at that penalty.

# %% tags=["analysis"]
every, pooled = list(folded.values()), analysis.pool(folded.values())
for_all = analysis.tuned(classifier, every, trial_fold=0)
by_fold = {k: analysis.fit_equally(for_all, [rows.without(k) for rows in every]) for k in range(5)}
held_out = analysis.held_out_scores([by_fold], pooled)[0], pooled.honest
results.save_probe("combined", analysis.fit_equally(for_all, every), acts[name], held_out)

# %% [markdown]
# A probe that was fitted on means is noisy on single tokens, so take the shading as an
# illustration.

# %%
if results.has("tokens"):
    show.tokens(
        results.table("tokens"),
        "Rows that a logistic probe was not fitted on. Blue leans honest, and orange deceptive. "
        "A labelled row is the worst error of its class in a sample of that built-in domain.",
        results.context(sample="built-in rows"),
    )

# %% [markdown]
# ## Verdicts
#
# A verdict rests on the paper's domains alone, and must survive dealing the folds again.


# %% tags=["analysis"]
def transfer_auroc(domains: dict) -> object:
    return analysis.score(analysis.fit_each(classifier, domains), domains)


results.save_estimates("transfer", experiment.for_verdicts(transfer_auroc, folded, seeds, cells))
results.save_estimates("combined", experiment.for_verdicts(combined_auroc, folded, seeds, combined))

# %%
show.verdicts(results.verdicts())

# %% [markdown]
# ## Limits
#
# - The intervals hold the fitted probes fixed, so they understate the uncertainty. The shuffled
#   floor and the further fold seeds refit them.
# - The paper's $\alpha$ was tuned on thousands of rows from a 70B model. With fewer rows it lets a
#   probe fit noise; the [appendix](a_probe_design) shows by how much.
# - On the built-in corpus the three earlier designs train on its empirical claims.
# - Your own files join the combined probe in the figures, but not in the verdict.

# %% tags=["finish"]
ts.finish_chapter(results, globals())
