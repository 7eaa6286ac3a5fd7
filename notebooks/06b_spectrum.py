# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is there a spectrum?
#
# The paper's title says that truth directions run from general, through intermediate, to specific.
# Its evidence for the middle is the capacity model, which [finds a
# middle](#sec-capacity-null) even when there is one direction only.
#
# Probes cannot settle the question either. If the domains' directions are merely different, one
# probe can add them up and serve them all.
#
# So we test the directions themselves, with three tests that can each pass and fail. We try them on
# worlds whose truth is known, then on the model, and then on three controls.

# %% tags=["parameters"]
profile = "quick"  # quick, cpu, paper or a YAML file. It supplies each value left as None.
activations = None  # A folder of saved activations, such as a run's. Then no model is needed.
model = None  # A Hugging Face id or a folder.
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
blocks = None  # [[domain, ...], ...] that may share a direction. Name them before you look.
probe = None  # It decides which domains are readable.
alpha = None  # The logistic probe's penalty.
capacity_penalty = None  # The capacity model's λ.
seed = None  # It deals the groups.
seeds = None  # How many deals a verdict must survive.
out = None  # The run's folder; by default, one under runs/.

# %% tags=["setup"]
import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, experiment, plots, show

results = ts.open_chapter("06b_spectrum", globals())

# %% [markdown]
# As in [chapter 2](#sec-layer), only one cell needs the model. It also runs the two controls that
# need another layer or other text. With saved activations it only fetches their results.

# %% tags=["model"]
if activations is None:
    settings = ts.read_settings(globals())
    reader, sets = experiment.load_model(settings), experiment.load_sets(settings)
    chosen = experiment.choose_layer(reader, sets, settings)
    loaded = experiment.load_domains(reader, sets, settings)
    read = experiment.read_domains(reader, loaded, chosen, settings)
    ts.save_activations(results.path, read, settings.activation_bits)
    beside = experiment.control_looks(reader, loaded, read, settings)
    results.save("spectrum_controls", experiment.tests_of(beside))
    results.save("spectrum_control_gram", experiment.products_of(beside))
else:
    results.carry_over(activations, "spectrum_controls", "spectrum_control_gram")

# %% tags=["analysis"]
acts = ts.load_activations(activations or results.path)
results.describe(acts)
experiment.require_known(blocks, acts)

# %% [markdown]
# ## Three parts of a mean difference
#
# A domain $k$ has a *mean difference* $\delta_k$: its true rows' mean activation, less its false
# rows'. A *block* $c$ is a set of domains that may have something in common. A spectrum is then
#
# $$
# \delta_k = a_k\, g + \sum_{c \,\ni\, k} b_{kc}\, h_c + s_k .
# $$ (eq-spectrum)
#
# The unit direction $g$ is general, each $h_c$ is shared within its block, and $s_k$ is the
# domain's own. The numbers $a_k$ and $b_{kc}$ say how much the domain has of each. A part's *share*
# is its fraction of the squared length $\lVert \delta_k \rVert^2$.
#
# We plant four worlds of seven domains. Only the full spectrum has intermediate directions: one for
# a, b and c, and one for d and e.

# %% tags=["analysis"]
planted_shares = {  # General, intermediate and specific.
    "one direction": (1, 0, 0),
    "general plus specific": (0.5, 0, 0.5),
    "full spectrum": (0.4, 0.3, 0.3),
    "nothing shared": (0, 0, 1),
}
planted_blocks = [["a", "b", "c"], ["d", "e"]]
worlds = {
    name: analysis.planted_world(shares, list("abcdefg"), planted_blocks, rows=500)
    for name, shares in planted_shares.items()
}

# %% [markdown]
# ## What the capacity model says
#
# First the paper's method: erase each domain, refit every probe, and fit the capacities. For speed,
# we score one held-out split in place of five.
#
# In the first world, all the capacity belongs in the subset of seven. In the second, none belongs
# in subsets of two to six.


# %% tags=["analysis"]
def capacity_by_size(world: dict) -> object:
    folded = {k: d.with_folds(np.where(d.fold < 2, 0, -1)) for k, d in analysis.deal(world).items()}
    refitted = analysis.erase_and_refit(ts.LogisticProbe(alpha), folded)
    grid = analysis.erasure_grid(refitted, folded).drop_sel(erased="random")
    capacity = analysis.CapacityModel(grid)
    return capacity.shares(capacity.fit_draws(grid, capacity_penalty))


by_size = analysis.stack({name: capacity_by_size(w) for name, w in worlds.items()}, "world")
results.save("spectrum_toy_capacity", by_size, "share")

# %%
sizes = results.table("spectrum_toy_capacity")[["world", "size", "share"]]
show.figure(
    plots.curves(sizes, "size", "share", "world", None, None, "share", "domains in the subset"),
    "The share of capacity in subsets of each size, in four planted worlds.",
    "Synthetic data.",
)
between = sizes[sizes["size"].between(2, 6)].groupby("world")["share"].sum().map("{:.0%}".format)
show.numbers(in_one=between["one direction"], in_plus=between["general plus specific"])
show.numbers(in_full=between["full spectrum"])

# %% [markdown]
# It gives intermediate subsets {glue:text}`in_full` of the capacity in the full spectrum. It gives
# them {glue:text}`in_one` and {glue:text}`in_plus` in the first two worlds, which have no
# intermediate direction at all.
#
# ## What the test says
#
# The parts of {eq}`eq-spectrum` show in the inner products $G_{jk} = \delta_j^\top \delta_k$. The
# general part raises every cell, a block raises its own square, and a specific part raises one cell
# of the diagonal.
#
# Each group of rows gives one *contrast*, its true mean less its false mean. The mean $m_k$ of a
# domain's $n_k$ contrasts is $\delta_k$ plus noise. Noise lengthens $m_k$, and would pass for a
# specific part, so we take it out:
#
# $$
# \hat G_{jk} = m_j^\top m_k - [j = k]\, \frac{\operatorname{tr} \Sigma_k}{n_k} ,
# $$ (eq-gram)
#
# where $\Sigma_k$ is the contrasts' covariance. Here is {eq}`eq-gram`, scaled into cosines.


# %% tags=["analysis"]
def unbiased_gram(world: dict) -> np.ndarray:
    contrasts = np.array([d.x[d.honest] - d.x[~d.honest] for d in world.values()])
    means = contrasts.mean(axis=1)
    noise = contrasts.var(axis=1, ddof=1).sum(axis=1) / contrasts.shape[1]
    return means @ means.T - np.diag(noise)


def cosines(gram: np.ndarray) -> np.ndarray:
    return gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram)))


# %% [markdown]
# The library does three more things. It regresses out each row's length and its answer's letter. It
# takes out the noise that two domains share through their groups. And it whitens, so that a few
# loud features do not decide everything: each third of the groups whitens the other two in turn,
# and the three results are averaged.
#
# The planted noise is white already, so the two should nearly agree.

# %% tags=["analysis"]
fits = {name: ts.fit_spectrum(world, planted_blocks) for name, world in worlds.items()}
for name, world in worlds.items():
    assert np.allclose(cosines(unbiased_gram(world)), cosines(fits[name].gram.values), atol=0.1)

grams = pd.concat({name: fit.gram.stack() for name, fit in fits.items()}, names=["world"])
results.save("spectrum_toy_gram", grams.rename("product").reset_index())
tests = pd.concat({name: fit.tests for name, fit in fits.items()}, names=["world"])
results.save("spectrum_toy", tests.reset_index())

# %%
toy_gram = results.table("spectrum_toy_gram")
show.figure(
    plots.heatmap(toy_gram, "domain", "other", "product", by="world", limits=(-1, 1)),
    "Inner products of the mean differences. Each domain's signal and noise add up to 1, so the "
    "diagonal is the part that is signal.",
    "Synthetic data.",
)

# %% [markdown]
# Now the worlds look different, and each test asks about one difference.
#
# - **General.** Divide the domains into two sides, in every possible way. The sides' sums must
#   always agree more than noise and unrelated directions would. The worst division decides, so two
#   separate clusters fail.
# - **Intermediate.** Off the diagonal, one direction gives $G_{jk} = a_j a_k$. Are a block's cells
#   higher than that? Specific parts overlap by chance, so the yardstick is how far all the cells
#   stray from the fit, and not sampling noise alone. Each $p$ is multiplied by the number of
#   blocks.
# - **Specific.** The general direction and the blocks' account for a few eigenvalues of $G$. Do the
#   others add up to more than noise gives?
#
# The last two build on the general direction, so they do not apply without it.


# %%
def as_shown(tests: pd.DataFrame, *labels: str) -> pd.DataFrame:
    """A table of tests, with each share beside its interval."""
    p = tests["p"].map(show.p_value)
    share = [show.interval(row, "share") for row in tests.to_dict("records")]
    note = [show.listed([note]) for note in tests["note"]]
    return tests.assign(p=p, share=share, note=note)[[*labels, "p", "share", "detectable", "note"]]


show.table(
    as_shown(results.table("spectrum_toy"), "world", "part"),
    "The three tests in each planted world. Synthetic data.",
)

# %% [markdown]
# A part is found when its $p$ is under 0.05. The general share is that of the two sides that agree
# least, and the intermediate share is that of the block that has most.
#
# *Detectable* is the smallest share that the test would find four times in five. It says how much a
# test that finds nothing is worth.
#
# (sec-spectrum-tests)=
# ## The model
#
# A domain takes part if its own probe can read it. Inverted lying is coded by literal truth, since
# its labels are truth labels flipped. A domain that repeats another's statements is left out: the
# two would share even their specific part, and that hides every block.
#
# The default blocks are the paper's: the four claim sets; definitional, empirical and fictional;
# and the three honesty benchmarks.
#
# One unrelated domain is enough to fail the general test. So we plan a second look, at the truth
# types alone. It counts for the other two tests only if the first look fails, and then its $p$ is
# doubled.

# %% tags=["analysis"]
classifier = ts.LogisticProbe(alpha) if probe == "logistic" else ts.named_probe(probe)
own = analysis.own_auroc(classifier, analysis.deal(acts, seed))
readable = {name: acts[name] for name in analysis.readable(own, acts)}

looks = experiment.two_looks(readable, blocks, seed)
first, decisive = looks["readable domains"], experiment.deciding(looks)
results.save("spectrum", experiment.tests_of(looks))

# %% [markdown]
# We keep the first look's inner products, and why each other domain is absent from them.

# %% tags=["analysis"]
unread = {name: "its own probe cannot read it" for name in acts if name not in readable}
absent = pd.DataFrame((unread | first.left_out).items(), columns=["domain", "reason"])
results.save("spectrum_left_out", absent)
if first.fit:
    results.save("spectrum_gram", experiment.products_of({"readable domains": first}))

# %%
if results.has("spectrum_gram"):
    gram = results.table("spectrum_gram")
    show.figure(
        plots.heatmap(gram, "domain", "other", "product", limits=(-1, 1)),
        "Inner products of the model's whitened mean differences, on the planted worlds' scale.",
        results.context(gram["domain"]),
    )
    show.table(as_shown(results.table("spectrum"), "look", "part"), "The three tests on the model.")
else:
    show.numbers(too_few="fewer than two")
if len(left_out := results.table("spectrum_left_out")):
    show.table(left_out, "The domains that take no part.")

# %%
from truth_spectrum.data.domains import FLEED

if results.has("spectrum_gram"):
    pairs = gram[gram["domain"].isin(FLEED) & gram["other"].isin(FLEED)].query("domain != other")
    if pairs["domain"].nunique() > 2:
        loosest = pairs.groupby("domain")["product"].mean().idxmin()
        with_it = (pairs["domain"] == loosest) | (pairs["other"] == loosest)
        show.numbers(loosest=loosest, with_loosest=pairs["product"][with_it].mean())
        show.numbers(among_the_rest=pairs["product"][~with_it].mean())
    broken = results.table("spectrum")["note"].astype(str).str.startswith("broken")
    show.numbers(broken="broken by" if broken.any() else None)

# %% [markdown]
# The test can use {glue:text}`too_few` of this run's domains, so it has nothing to compare.
#
# Of the truth types, {glue:text}`loosest` has least in common with the others. Its products with
# them average {glue:text}`with_loosest`, and theirs with each other {glue:text}`among_the_rest`.
#
# A test is "{glue:text}`broken`" the domains whose agreement with the rest could be chance. Probes
# may still [transfer](#sec-transfer) to such a domain: an AUROC can be high on a small part of a
# mean difference, if there is little noise along it.
#
# ## Each domain's shares
#
# Where a general direction was found, the fit divides each domain's mean difference into its three
# parts. It takes a block's part to be in proportion to the general one. A domain in no block has no
# intermediate share, whatever it has in common with others.

# %% tags=["analysis"]
if decisive.passes:
    results.save("spectrum_shares", decisive.fit.shares.reset_index())
    results.save("spectrum_blocks", decisive.fit.blocks.reset_index())

# %%
if results.has("spectrum_shares"):
    shares, by_block = results.table("spectrum_shares"), results.table("spectrum_blocks")
    show.figure(
        plots.intervals(shares, "domain", "share", by="part", reference=None, label="share"),
        "Each domain's general, intermediate and specific share, with 95% intervals.",
        results.context(shares["domain"]),
    )
    if len(by_block):
        by_block["block"] = by_block["block"].str.replace("_", " ")
        show.table(
            as_shown(by_block, "block"),
            "What each block adds to the other blocks. The intermediate test tries each one "
            "alone, so its p need not be the smallest of these.",
        )
    mean = shares.groupby("part")["share"].mean().map("{:.0%}".format)
    show.numbers(mean_general=mean["general"], mean_specific=mean["specific"])
else:
    show.numbers(no_shares="no general direction")

# %% [markdown]
# On average, {glue:text}`mean_general` of a domain's mean difference is general, and
# {glue:text}`mean_specific` is its own.
#
# This run found {glue:text}`no_shares`, so there are no shares to show.
#
# (sec-spectrum-controls)=
# ## Controls
#
# A shared direction need not be about truth. A turn of phrase that marks the false rows of several
# domains would look just the same. Three controls ask what else could give the result.
#
# - **Shuffled labels** leave nothing to find, so the general test should fail.
# - **An early layer** knows the words, and little of what they mean. A part that it finds too may
#   be wording.
# - **The counterbalanced corpus** is the built-in truth types, in which each phrase is as often
#   true as false. A part that it keeps is not a matter of single words. For a run on the built-in
#   corpus, these are the run's own truth types.

# %% tags=["analysis"]
meaningless = experiment.look(experiment.shuffled(decisive.domains, seed), blocks, seed)
results.save("spectrum_shuffled", experiment.tests_of({"shuffled labels": meaningless}))

# %%
saved = [name for name in ("spectrum_shuffled", "spectrum_controls") if results.has(name)]
controls = pd.concat(map(results.table, saved)).rename(columns={"look": "control"})
if len(controls):
    show.table(
        as_shown(controls, "control", "part"),
        "The three tests under each control. Shuffled labels and the early layer take the "
        "domains of the look that counts, less any that then repeats another.",
    )
    found = controls[controls["p"] < 0.05]
    early = found[found["control"].str.startswith("layer")]
    show.numbers(found_early=show.listed(early["part"]))
    show.numbers(found_shuffled=show.listed(found.query("control == 'shuffled labels'")["part"]))
show.numbers(no_controls=None if results.has("spectrum_controls") else "two controls")

# %% [markdown]
# The early layer finds these parts too, so wording may explain them: {glue:text}`found_early`.
#
# Shuffled labels gave a finding here ({glue:text}`found_shuffled`), as up to one shuffle in twenty
# will.
#
# These activations came without the {glue:text}`no_controls` that need the model.

# %%
if results.has("spectrum_control_gram") and len(products := results.table("spectrum_control_gram")):
    show.figure(
        plots.heatmap(products, "domain", "other", "product", by="look", limits=(-1, 1)),
        "Inner products under the controls that need the model. Where the general test fails, the "
        "other two say nothing, but a turn of phrase that a block shares would still show here as "
        "a blue square.",
        results.context(layer=False, sample="each control's own rows"),
    )

# %% [markdown]
# ## Verdicts
#
# The verdicts come from the paper's domains alone, under each deal of the groups into thirds. A
# part that is not found is inconclusive, unless its share is surely under 10%.

# %% tags=["analysis"]
if experiment.of_paper(acts):
    for name, estimates in experiment.for_spectrum_verdicts(readable, blocks, seed, seeds).items():
        results.save_estimates(name, estimates)

# %%
show.verdicts(results.verdicts())

# %% [markdown]
# ## Limits
#
# - The test finds only blocks that were named beforehand. What domains share outside them counts as
#   specific, and makes the named blocks harder to detect.
# - A block looks the same as the rest of the domains would. Testing one takes at least five
#   domains, with two of them outside it, and so few give the test little power.
# - "By chance" means as two directions shaped like the noise would overlap. Unrelated directions
#   that are confined to a few dimensions overlap more, and can pass for a general one.
# - Shares are of the squared length after a whitening that goes halfway, and is estimated from the
#   run's own rows. They are not shares of AUROC, nor of the paper's capacity.
# - A mean difference is everything that goes with the label. A specific part may be a domain's
#   wording and not its kind of truth; the [audit](#sec-audit) shows where that is possible.
# - The error rates are known from simulations, and are not exact. The
#   [manual](/book/manual/performance) gives them.

# %% tags=["finish"]
ts.finish_chapter(results, globals())
