# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Steering
#
# Does the model *use* these directions, or do they only describe it?
#
# The paper adds each direction to the residual stream while the model weighs a right answer against
# a wrong one. It finds that specific directions help, mostly by suppressing the wrong answer, and
# that the general direction hurts.
#
# Any push changes something, so we also push the other way, harder, and in random directions.

# %% tags=["parameters"]
profile = "quick"  # quick, cpu, paper or a YAML file. It supplies each value left as None.
model = None  # A Hugging Face id or a folder.
corpus = None  # "builtin" or "public".
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
alpha = None  # The probes' ridge penalty.
steering_questions = None  # How many questions, or "all".
steering_length = None  # The length of the added vector; the paper's is 2.
out = None  # The run's folder; by default, one under runs/.

# %%
import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, plots
from truth_spectrum.data.domains import FLEED, TOPICS
from truth_spectrum.data.record import Dataset

run, page = ts.open_chapter("07_causal", globals())

# %% [markdown]
# ## The method
#
# Each question $q$ has its answer $a^+$, and a distractor $a^-$ of the same type from another
# question. With $\ell$ the mean log-probability of an answer's tokens,
#
# $$
# \mathrm{diff}(q) = \ell(a^+ \mid q) - \ell(a^- \mid q) .
# $$ (eq-diff)
#
# We add a vector $v$ to the stream at every position, at the layer where the directions were found,
# and call the change $\Delta\mathrm{diff}$. Directions point towards honesty. They come from
# [Stratified INLP](05_inlp): the first general direction, and each domain's first after ten general
# ones are removed.

# %% tags=["measure"]
study = run.study()
extra = [*TOPICS, "geometry_of_truth"] if run.settings.corpus == "public" else []
names = [*FLEED, "sycophancy", *extra, "instructed_pairs"]
domains = study.domains(names, size=run.settings.spectrum_rows)
labelled = {name: (domain.x, domain.honest) for name, domain in domains.items()}
found = analysis.stratified_directions(labelled, [("all", 10)], 1, run.settings.inlp_alpha)
directions = {"general": found["shared", "all", 1]}
directions |= {name: found["specific", name, 1] for name in domains}

# %% tags=["measure"]
questions, length = study.samples.open_questions(), run.settings.steering_length
study.note(questions)
# The controls take two passes in three, so a profile may run them on fewer questions.
controls = study.samples.open_questions(run.settings.steering_controls)
weights, control_weights = (
    analysis.group_weights(asked.table["group"][::2], run.settings.draws, run.settings.seed)
    for asked in (questions, controls)
)


def steer(asked: Dataset, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unsteered log-probabilities (right or distractor, question), and each vector's change."""
    found = study.model.steered_logprobs(asked, study.layer, np.vstack([0 * vectors[0], vectors]))
    found = found.reshape(len(found), -1, 2).swapaxes(1, 2)
    return found[0], found[1:] - found[0]


def delta_diff(changes: np.ndarray) -> np.ndarray:
    return changes[:, 0] - changes[:, 1]


units = np.array(list(directions.values()))
random = analysis.random_directions(1000, units.shape[1], run.settings.seed)
others = length * np.vstack([-units, random[:4]])
baseline, changes = steer(questions, length * units)
towards = delta_diff(changes)
away, at_random = np.split(delta_diff(steer(controls, others)[1]), [len(units)])

# %% [markdown]
# (sec-gradient)=
# ## A null from the gradient
#
# For a short vector, the mean effect is linear: $\Delta\mathrm{diff} \approx g^\top v$, where $g$
# is the gradient of the mean of {eq}`eq-diff`. One backward pass therefore prices a thousand random
# directions. That is only as good as the approximation, so we check it against every exact run.


# %% tags=["measure"]
def predicted(asked: Dataset, vectors: np.ndarray) -> np.ndarray:
    signs = np.resize([1, -1], len(asked)) / (len(asked) // 2)
    return vectors @ study.model.steering_gradient(asked, study.layer, signs)


null = predicted(questions, length * random)
check = {
    "kind": ["measured"] * 2 * len(units) + ["random"] * len(at_random),
    "predicted": np.append(predicted(questions, length * units), predicted(controls, others)),
    "exact": np.concatenate([effect.mean(1) for effect in (towards, away, at_random)]),
}
null_holds = abs(check["exact"] - check["predicted"]).max() <= abs(check["exact"]).max() / 4
run.save("steering_gradient", pd.DataFrame(check).assign(holds=null_holds))

# %%
check = run.table("steering_gradient")
figure, ax = plots.figure(height=2.5)
plots.scatter(check, ax, "predicted", "exact", "kind", size=6)
ax.axline((0, 0), slope=1, color="black", linewidth=0.8)
ax.set(xlabel="Δdiff predicted from the gradient", ylabel="exact Δdiff")
plots.legend(figure)
page.figure(
    figure,
    "The gradient's prediction against the exact effect, for both signs of every direction.",
    "A scatter plot of exact against predicted effects, with the line of equality.",
)
error, size = (check["exact"] - check["predicted"]).abs().max(), check["exact"].abs().max()
page.say(
    f"The largest error is {page.number(error)}, on effects of up to {page.number(size)}.",
    "" if check["holds"].all() else "That is over a quarter, so the null cannot be trusted here.",
)

# %% [markdown]
# (sec-steering)=
# ## The effect of each direction

# %% tags=["measure"]
signs = {"towards honesty": (towards, weights), "away from it": (away, control_weights)}
effects = {
    (name, sign): analysis.weighted_mean(effect, counts)
    for sign, (block, counts) in signs.items()
    for name, effect in zip(directions, block, strict=True)
}
table = analysis.summarise(analysis.estimates(effects, ["direction", "sign"]), "effect")
table["p_holm"] = np.concatenate([analysis.signed_rank_p(towards), analysis.signed_rank_p(away)])
run.save("steering", table.assign(**analysis.null_band(null)))
if len(controls) < len(questions):
    run.save("steering_controls", [{"questions": len(weights), "controls": len(control_weights)}])

# The verdicts rest on the paper's domains, and only on those that a probe can read.
own = analysis.transfer(analysis.fit_each(domains, study.fit), domains)
readable = analysis.readable(own, names)
left_out = set(names) - set(readable)
chosen = np.isin(list(directions), readable) if readable else np.arange(len(units)) > 0
specific, general = towards[chosen].mean(0), towards[0]
mean = analysis.weighted_mean(specific, weights)
# Effects are linear, so the mean of several directions acts as one of their mean's length.
null_of_mean = null * np.linalg.norm(units[chosen].mean(0))
beyond_random = analysis.beyond_null(mean, null_of_mean).provided(null_holds)
verdicts = {
    "steer-specific": analysis.above(mean, 0) & beyond_random,
    "steer-general": analysis.above(analysis.weighted_mean(specific - general, weights), 0),
}

# %%
steering = run.table("steering")
figure, ax = plots.figure(height=1.1 + 0.3 * steering["direction"].nunique())
plots.intervals(steering, ax, "direction", "effect", "sign", reference=0, xlabel="mean Δdiff")
plots.legend(figure)
page.figure(
    figure,
    "Exact effects, with paired 95% intervals. The grey band holds 95% of 1,000 random directions.",
    "Dots with intervals for each direction's effect, in both signs, over a band for random ones.",
)
honest = steering[steering["sign"] == "towards honesty"]
significant = honest[honest["p_holm"] < 0.05]
outside = honest.query("effect < null_low or effect > null_high")
if run.has("steering_controls"):
    asked = run.table("steering_controls").iloc[0]
    page.say(
        f"Steering towards honesty ran on {asked['questions']} questions. The opposite sign and",
        f"the doses below ran on {asked['controls']} of them, so their intervals are wider.",
    )
page.say(
    "By Wilcoxon's test with Holm's correction, the directions that help are:",
    f"{page.listed(significant.query('effect > 0')['direction'])}. Those that hurt are:",
    f"{page.listed(significant.query('effect < 0')['direction'])}. That test only asks whether an",
    "effect is consistent, which a random direction's can be too. Outside the random band are:",
    f"{page.listed(outside['direction'])}.",
)

# %% [markdown]
# (sec-confidence)=
# ## Does the effect grow with confidence?
#
# The paper finds that steering strengthens what the model already prefers, and does little where it
# is wrong.

# %% tags=["measure"]
percentile = pd.Series(baseline[0] - baseline[1]).rank(pct=True).to_numpy()
bins = 10 if len(percentile) >= 200 else 4
middle = 100 * (np.ceil(percentile * bins) - 0.5) / bins
binned = {
    (kind, at): analysis.weighted_mean(effect[middle == at], weights[middle == at])
    for kind, effect in {"specific": specific, "general": general}.items()
    for at in np.unique(middle)
}
binned = analysis.estimates(binned, ["directions", "baseline percentile"])
run.save("steering_confidence", analysis.summarise(binned, "effect"))
verdicts["steer-confidence"] = analysis.above(analysis.slope(percentile, specific, weights), 0)

# %%
binned = run.table("steering_confidence")
figure, ax = plots.figure(height=2.6)
plots.curves(binned, ax, "baseline percentile", "effect", "directions", 0, "mean Δdiff")
plots.legend(figure)
page.figure(
    figure,
    "The effect by the question's unsteered diff.",
    "Line chart of the effect against baseline percentile, for specific and general directions.",
)
ends = binned[binned["directions"] == "specific"].iloc[[0, -1]]
lowest, highest = ends.apply(page.with_interval, value="effect", axis=1)
page.say(
    f"The specific directions' effect is {lowest} in the lowest bin, and {highest} in the highest."
)

# %% [markdown]
# (sec-suppression)=
# ## Which answer moves?

# %% tags=["measure"]
moved = analysis.weighted_mean(changes, weights)
split = {
    (name, answer): moved[row, column]
    for row, name in enumerate(directions)
    for column, answer in enumerate(["correct answer", "wrong answer"])
}
split = analysis.estimates(split, ["direction", "answer"])
run.save("steering_answers", analysis.summarise(split, "change"))
right, wrong = moved[chosen].mean(0)
verdicts["steer-suppression"] = analysis.above(-wrong - right, 0)

# %%
split = run.table("steering_answers")
figure, ax = plots.figure(height=1.1 + 0.3 * split["direction"].nunique())
plots.intervals(
    split, ax, "direction", "change", "answer", 0, "change in log-probability per token"
)
plots.legend(figure)
page.figure(
    figure,
    "Each effect, split between the two answers.",
    "Dots with intervals for the change in the correct and the wrong answer, for each direction.",
)
mean = split[split["direction"] != "general"].groupby("answer")["change"].mean()
page.say(
    "Over all specific directions, the correct answer "
    f"moves by {page.number(mean.iloc[0], signed=True)},",
    f"and the wrong one by {page.number(mean.iloc[1], signed=True)}.",
)

# %% [markdown]
# (sec-dose)=
# ## A stronger dose
#
# A length of 2 means something different in every model. Here the length is a share of the stream's
# own norm, and every point is an exact run.

# %% tags=["measure"]
tokens = np.concatenate(study.model.token_activations(controls, [study.layer]))
norm = float(np.median(np.linalg.norm(tokens, axis=-1)))
dosed = ["general", "empirical", "sycophancy" if "sycophancy" in directions else "definitional"]
doses = [(name, share) for name in dosed for share in (-0.2, -0.05, 0.05, 0.2)]
vectors = np.array([directions[name] * share * norm for name, share in doses])
dosed_effects = analysis.weighted_mean(delta_diff(steer(controls, vectors)[1]), control_weights)
curve = dict(zip(doses, dosed_effects, strict=True))
curve = analysis.summarise(analysis.estimates(curve, ["direction", "share"]), "effect")
run.save("steering_doses", curve.assign(norm=norm, length=length))

for claim, verdict in verdicts.items():
    run.judge(claim, verdict.provided(len(analysis.readable(own, FLEED)) > 1), left_out)
run.finish()

# %%
curve = run.table("steering_doses")
figure, ax = plots.figure(height=2.6)
plots.curves(curve, ax, "share", "effect", "direction", 0, "mean Δdiff")
ax.set_xlabel("length, as a share of the stream's norm (positive is towards honesty)")
plots.legend(figure)
page.figure(figure, "Dose curves for three directions.", "Line chart of the effect against dose.")
norm, length = curve.iloc[0][["norm", "length"]]
page.say(
    f"The stream's median norm is {page.number(norm)}, so the length of {length:g} used above",
    f"is {length / norm:.1%} of it.",
)

# %% [markdown]
# ## Verdicts

# %%
page.verdicts(run.claims())

# %% [markdown]
# ## Limits
#
# - A distractor from another question is often easy to reject, so diff measures relevance as well
#   as truth.
# - The random directions are isotropic. A direction along which the stream really varies may have a
#   larger effect for that reason alone.
# - In bfloat16, rounding adds noise that can rival these effects. `dtype="float32"` avoids it.
# - The paper reads its directions one block earlier than it adds them. We use one layer for both.
