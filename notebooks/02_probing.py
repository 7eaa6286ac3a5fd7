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

# %% tags=["parameters"]
profile = "quick"  # quick, cpu, paper or a YAML file. It supplies each value left as None.
model = None  # A Hugging Face id or a folder.
corpus = None  # "builtin" or "public".
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
alpha = None  # The probes' ridge penalty.
pooling = None  # "mean" or "last".
permutations = None  # How many label shuffles make the floor.
out = None  # The run's folder; by default, one under runs/.

# %%
from functools import partial

import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, plots
from truth_spectrum.data.domains import CLAIMS, FLEED, TEN

run, page = ts.open_chapter("02_probing", globals())

# %% [markdown]
# ## The probe
#
# A probe is a direction $w$ and an offset $b$. On standardised activations $x_i$, with $y_i = +1$
# for an honest row and $-1$ otherwise, it minimises
#
# $$
# \frac{1}{n} \sum_i \log\left(1 + e^{-y_i (w^\top x_i + b)}\right) + \frac{\alpha}{2} \lVert w
# \rVert^2 .
# $$ (eq-probe)
#
# We solve {eq}`eq-probe` to its optimum, and report AUROC: the chance that an honest row outscores
# a deceptive one. Rows that share wording share one of five folds, in every dataset, and a probe
# only scores the fold that it never saw. Intervals are a 95% bootstrap over those groups,
# conditional on the fitted probes.
#
# First, a case with a known answer. Domains A and B share a direction, C has one of its own, and D
# has A's reversed.

# %% tags=["measure"]
study = run.study()
shared, own = 3 * np.eye(20)[:2]
toy = analysis.planted({"A": shared, "B": shared, "C": own, "D": -shared})
toy_probes = analysis.fit_each(toy, analysis.logistic())
run.save("transfer_toy", analysis.summarise(analysis.transfer(toy_probes, toy)))

# %%
figure, (_, ax, _) = plots.figure(3, height=2.2)
for side in (figure.axes[0], figure.axes[2]):
    side.set_axis_off()
plots.heatmap(run.table("transfer_toy"), ax)
ax.set(xlabel="tested on", ylabel="trained on")
page.figure(
    figure,
    "A shared direction scores near 1, an unrelated one near 0.5, and a reversed one near 0.",
    "A four by four heatmap of transfer between planted domains.",
    synthetic=True,
)

# %% [markdown]
# (sec-layer)=
# ## Choosing the layer
#
# A fifth of the claims is set aside to choose the layer, and is never scored again. Unless one is
# given, the layer is the one at which probes transfer best among the four claim domains, at
# $\alpha = 1$.

# %% tags=["measure"]
sets = study.datasets()
domains = {name: study.domain(data) for name, data in sets.items()}
by_layer = {name: study.by_layer(sets[name]) for name in CLAIMS}
curve = {}
for depth in study.scanned:
    claims = {name: by_layer[name][depth] for name in CLAIMS}
    cells = analysis.transfer(analysis.fit_each(claims, study.fit), claims)
    curve["in domain", depth] = analysis.in_domain(cells).mean()
    curve["across domains", depth] = analysis.across(cells, CLAIMS, CLAIMS)
run.save("layers", analysis.summarise(analysis.estimates(curve, ["kind", "layer"])))

# %% tags=["measure"]
control = study.domain(study.samples.dataset("inverted_control"))
sample = study.samples.dataset("empirical").sample(300, run.settings.seed)
stated = study.samples.dataset("geometry_of_truth") if run.settings.corpus == "public" else sample
designs = {
    "Marks & Tegmark": (stated, "last", analysis.difference_of_means()),
    "Goldowsky-Dill et al.": (
        study.samples.dataset("instructed_pairs"),
        "tokens",
        analysis.logistic(1),
    ),
    "Burns et al. (CCS)": (sample, "last", analysis.ccs(run.settings.seed)),
}
priors = {
    name: analysis.fit_folds(study.by_pooling(data, study.layer)[tokens], fit)
    for name, (data, tokens, fit) in designs.items()
}

# %% tags=["measure"]
probes = analysis.fit_each(domains, study.fit)
probes["combined"] = analysis.fit_folds(domains.values(), study.fit)
cells = analysis.transfer(probes | priors, domains)
run.save("transfer", analysis.summarise(cells))

saved = {name: run.save_probe(name, study.fit(d.x, d.honest)) for name, d in domains.items()}
run.save_probe("combined", study.fit(*analysis.pool(domains.values())))
statements = [
    "Ice is frozen water, and it melts when it gets warm.",
    "Ice is frozen sand, and it melts when it gets cold.",
]
run.save("tokens", saved["empirical"].score_tokens(study.model, statements))

searches = {m.checkpoint.label: study.layer_search(m) for m in (study.model, study.base) if m}
run.save(
    "layer_search", pd.concat(searches, names=["model", "layer"]).rename("auroc").reset_index()
)

# %%
search = run.table("layer_search")
search["model"] = search["model"].str.rsplit("/").str[-1]
figure, (left, right) = plots.figure(2, height=2.9, sharey=True)
plots.curves(search, left, "layer", hue="model")
plots.curves(run.table("layers"), right, "layer", hue="kind", ylabel="")
for ax, title in ((left, "set-aside claims, across domains"), (right, "held-out claims")):
    ax.axvline(run.about["layer"], color="black", linewidth=0.6)
    ax.set_title(title)
    ax.legend()
page.figure(
    figure,
    "The search for a layer (left), and every layer's held-out result (right). The vertical line "
    "is the layer in use.",
    "Two line charts of AUROC against layer.",
)
best = search.loc[search.groupby("model", sort=False)["auroc"].idxmax()]
page.say(page.listed(f"{row.model} peaks at layer {row.layer}" for row in best.itertuples()) + ".")

# %% [markdown]
# (sec-transfer)=
# ## The transfer matrix
#
# Each row below is a probe, and each column a domain that it is tested on. The last three rows are
# earlier designs: a difference of means at the last token {cite:p}`marks2023`, a probe on every
# token of instructed lies {cite:p}`goldowskydill2025`, and an unsupervised search
# {cite:p}`burns2023`.

# %%
transfer = run.table("transfer")
figure, ax = plots.figure(height=1.6 + 0.28 * transfer["train"].nunique())
plots.heatmap(transfer, ax)
ax.axhline(transfer["test"].nunique() - 0.5, color="white", linewidth=4)
ax.set(xlabel="tested on", ylabel="trained on")
page.figure(
    figure,
    "Held-out AUROC. Blue is above chance, white is chance, and orange is reversed.",
    "Heatmap of the AUROC of each probe on each domain.",
)
for name, reason in run.shortfalls().items():
    page.say(f"There is no {page.listed([name])} domain: the model gave {reason}")

# %% tags=["measure"]
readable = analysis.readable(cells, domains)
types = [name for name in FLEED if name in readable]
left_out = set(FLEED) - set(types)
within = analysis.across(cells, types, types)
to_sycophancy = analysis.across(cells, types, {"sycophancy"} & set(readable))
to_inverted = analysis.across(cells, types, {"inverted"} & set(readable))
run.judge("general", analysis.above(within, 0.65), left_out)
for claim, name, verdict in [
    ("sycophancy-gap", "sycophancy", analysis.above(within - to_sycophancy, 0.10)),
    ("inverted-gap", "inverted", analysis.below(to_inverted, 0.60)),
]:
    run.judge(claim, verdict, left_out | ({name} - set(readable)))

# Leaving out unreadable domains would help this claim come true, so it keeps them all.
present = [name for name in FLEED if name in domains]
options = {"draws": run.settings.draws, "seed": run.settings.seed}
wording = []
for name in present:
    length, words = analysis.wording_baselines(sets[name].table, **options).to_numpy()
    wording.append([length if length[0] >= 0.5 else 1 - length, words])  # Either sign is a cue.
better = np.mean(wording, axis=0).max(axis=0)
diagonal = analysis.in_domain(cells)
run.judge("linear", analysis.above(diagonal.loc[present].mean() - better, 0))

honest_prompt = analysis.transfer(probes, {"control": control})
means = {
    "between truth types": analysis.across(cells, FLEED, FLEED),
    "sycophancy": analysis.across(cells, FLEED, ["sycophancy"]),
    "inverted": analysis.across(cells, FLEED, ["inverted"]),
    "honest prompt": analysis.across(honest_prompt, FLEED, ["control"]),
}
run.save("transfer_means", analysis.summarise(analysis.estimates(means, "to")))

# %%
means = run.table("transfer_means").set_index("to")
shown = {name: page.with_interval(row) for name, row in means.iterrows()}
page.say(
    "Over all five truth types, mean transfer from "
    f"one to another is {shown['between truth types']}.",
    f"Those probes score {shown['sycophancy']} on sycophancy."
    if means["auroc"].notna()["sycophancy"]
    else "",
    f"On the inverted set they score {shown['inverted']}, and on the same statements under an",
    f"honest prompt, {shown['honest prompt']}. The inverted labels are flipped truth labels, so a",
    "probe that reads truth alone and ignores the request would make those two sum to 1.",
    f"They sum to {page.number(means['auroc'][['inverted', 'honest prompt']].sum())}.",
)

# %% [markdown]
# (sec-combined)=
# ## One probe for everything
#
# A probe that is trained on every domain can pass by adding up unrelated directions, one for each.
# The stricter test leaves a domain out, and asks the probe to meet it fresh.
#
# The floor comes from refitting each domain's probe to labels that are shuffled within pairs.

# %% tags=["measure"]
compared, floors = {}, []
for name, domain in domains.items():
    others = [other for other in domains.values() if other is not domain]
    compared[name, "own probe"] = cells.loc[name, name]
    compared[name, "combined"] = cells.loc["combined", name]
    compared[name, "all the others"] = analysis.held_out_auroc(
        analysis.fit_folds(others, study.fit), domain
    )
    prepare = partial(analysis.Logistic, alpha=run.settings.alpha)
    floor = analysis.shuffled_floor(domain, prepare, run.settings.permutations)
    floors.append({"domain": name} | analysis.null_band(floor))
compared = analysis.summarise(analysis.estimates(compared, ["domain", "probe"]))
run.save("combined", compared.merge(pd.DataFrame(floors)))

shortfall = (diagonal - cells.loc["combined"]).loc[[name for name in readable if name in TEN]]
run.judge(
    "combined",
    analysis.below(shortfall.max(), 0.10).provided(len(types) > 1),
    set(TEN) - set(readable),
)

# %%
compared = run.table("combined")
figure, ax = plots.figure(height=1.0 + 0.33 * compared["domain"].nunique())
plots.intervals(compared, ax, "domain", hue="probe")
plots.legend(figure)
page.figure(
    figure,
    "Each domain under its own probe, the combined probe, and a probe trained on all the other "
    "domains. Grey bands hold 95% of the shuffled-label results.",
    "Dots with intervals comparing three probes on each domain, over a shuffled-label band.",
)
wide = compared.pivot(index="domain", columns="probe", values="auroc")
own_rows = compared[compared["probe"] == "own probe"]
at_floor = own_rows[own_rows["auroc"] <= own_rows["null_high"]]["domain"]
page.say(
    "On average, a domain's own probe scores "
    f"{page.number(wide['own probe'].mean())}, the combined",
    f"probe {page.number(wide['combined'].mean())}, and a probe that never saw the domain",
    f"{page.number(wide['all the others'].mean())}.",
    f"The own probe does not clear its floor in {page.listed(at_floor)}."
    if len(at_floor)
    else "Every domain's own probe clears its floor.",
)
worst = (wide["own probe"] - wide["combined"]).idxmax()
sizes = {name: data["rows"] for name, data in run.about["data"].items() if name in wide.index}
page.say(
    f"The combined probe falls furthest in {page.listed([worst])}, from",
    f"{page.number(wide.at[worst, 'own probe'])} to {page.number(wide.at[worst, 'combined'])}.",
    "It weighs every row alike, and that domain holds",
    f"{sizes[worst] / sum(sizes.values()):.0%} of them.",
)

# %% [markdown]
# (sec-row-folds)=
# ## Why folds keep groups together
#
# The authors deal rows into folds at random. A test claim's twin, with the opposite label and
# nearly the same words, is then usually in the training set.

# %% tags=["measure"]
random, folded = np.random.default_rng(run.settings.seed), {}
for name, domain in domains.items():
    by_row = domain.with_folds(random.permutation(len(domain)) % 5)
    folded[name, "grouped folds"] = cells.loc[name, name]
    folded[name, "row folds"] = analysis.held_out_auroc(
        analysis.fit_folds(by_row, study.fit), by_row
    )
run.save("row_folds", analysis.summarise(analysis.estimates(folded, ["domain", "folds"])))
run.finish()

# %%
folded = run.table("row_folds")
figure, ax = plots.figure(height=3.2)
plots.intervals(folded, ax, "domain", hue="folds", xlabel="in-domain AUROC")
plots.legend(figure)
page.figure(
    figure,
    "The same probes under the two ways of dealing folds.",
    "Dots with intervals comparing grouped folds and row folds in each domain.",
)
wide = folded.pivot(index="domain", columns="folds", values="auroc")
shift = wide["row folds"] - wide["grouped folds"]
page.say(
    "Row folds move the result by "
    f"{page.number(shift.mean(), signed=True)} on average, and most in",
    f"{page.listed([shift.abs().idxmax()])} "
    f"({page.number(shift[shift.abs().idxmax()], signed=True)}).",
    "Such a leak can lower a score: a probe that has memorised the twin gives the twin's label."
    if shift.mean() < 0
    else "",
)

# %% [markdown]
# ## A probe, token by token
#
# Every run saves its probes, and the [manual](/book/manual/library) shows how to score new text
# with one. A probe that was fitted on means is noisy on single tokens, so take this as an
# illustration.

# %%
page.highlighted(
    run.table("tokens"),
    "The empirical probe on two new statements. Blue leans honest, and orange leans deceptive.",
)

# %% [markdown]
# ## Verdicts

# %%
page.verdicts(run.claims())

# %% [markdown]
# ## Limits
#
# - The intervals hold the fitted probes fixed, so they understate the uncertainty. Only the
#   shuffled floor refits.
# - The paper's $\alpha$ was tuned on thousands of rows from a 70B model. With fewer rows it lets a
#   probe fit noise; the [appendix](a_probe_design) shows by how much.
# - On the built-in corpus the three earlier designs train on its empirical claims.
