# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The Ouro note
#
# Does a model know more than it says?
#
# Ouro is a looped transformer: it runs the same blocks four times. A research note
# {cite:p}`ouronote2026` probes its state after each loop. It reports that the probe beats the
# model's own log-probability, works where the model is unsure, and transfers to unseen topics.
#
# We repeat the experiment and repair four of its controls.

# %% tags=["parameters"]
profile = "quick"  # quick, cpu, paper or a YAML file. It supplies each value left as None.
model = None  # A Hugging Face id or a folder.
corpus = None  # "builtin" or "public".
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
alpha = None  # The probes' ridge penalty.
base_model = None  # The paired model, whose margins define hardness independently.
out = None  # The run's folder; by default, one under runs/.

# %%
from dataclasses import replace

import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, plots
from truth_spectrum.data.domains import FLEED
from truth_spectrum.runs.page import CORPUS_NAMES

run, page = ts.open_chapter("08_ouro_transfer", globals())

# %% [markdown]
# ## The experiment
#
# There are 40 facts in each of five topics, from easy to obscure. A fact is a sentence with a true
# ending and a false one, counterbalanced as in [chapter 1](#sec-audit). The model reads the bare
# sentence, and we keep its state at the full stop.
#
# The note's probe is a logistic regression on 24 principal components. Its rival is the mean
# log-probability of the ending's tokens $E$:
#
# $$
# \ell = \frac{1}{|E|} \sum_{t \in E} \log p(x_t \mid x_{<t}) .
# $$ (eq-logprob)
#
# A word's first token includes the space before it. The note starts scoring after that space, which
# skips the token, and for a one-token word leaves only the full stop. We report both versions.

# %% tags=["measure"]
study = run.study()
facts = study.samples.whole["minimal_pairs"]
table, checkpoint = facts.table, study.model.checkpoint
endings = table["fill"] + "."
leads = [text.removesuffix(ending) for text, ending in zip(table["text"], endings, strict=True)]
bare = replace(facts, table=table.assign(context=[()] * len(table), lead=leads, text=endings))

count = checkpoint.loops if checkpoint.loops > 1 else min(4, checkpoint.depth)
depths = [round(checkpoint.depth * (step + 1) / count) for step in range(count)]
x = study.model.activations(bare, depths, pooling="last")
steps = [study.labelled(x[:, step], facts) for step in range(count)]
unit = "loop" if checkpoint.loops > 1 else "layer"
labels = [f"loop {i}" if unit == "loop" else f"layer {depth}" for i, depth in enumerate(depths)]

tokens = study.model.logprobs(bare)
logprob = np.array([row.mean() for row in tokens])
skipped = [int(row.pieces[0].startswith(" ")) for row in study.model.encode(bare)]
note_logprob = np.array([row[skip:].mean() for row, skip in zip(tokens, skipped, strict=True)])

# %% [markdown]
# (sec-steps)=
# ## Truth by step
#
# The note picks its best step on the rows that it then reports. We choose the step again for each
# fold, by cross-validation among the other four.


# %% tags=["measure"]
def fit(x: np.ndarray, honest: np.ndarray) -> object:
    return analysis.PrincipalLogistic(x).fit(honest)


def best_step(keep: np.ndarray) -> int:
    inner = [replace(step, draws=0).where(keep) for step in steps]
    return int(
        np.argmax([analysis.held_out_auroc(analysis.fit_folds(d, fit), d)[0] for d in inner])
    )


rows = steps[0]
by_step = np.array(
    [analysis.held_out_scores(analysis.fit_folds(step, fit), step) for step in steps]
)
chosen = np.array([best_step(rows.fold != fold) for fold in range(5)])
scores = by_step[chosen[rows.fold], np.arange(len(rows))]

results = {
    f"probe, {name}": analysis.auroc(s, rows) for name, s in zip(labels, by_step, strict=True)
}
results["probe, step chosen on the test rows"] = max(results.values(), key=lambda value: value[0])
results |= {
    "probe, step chosen without them": analysis.auroc(scores, rows),
    "log-probability": analysis.auroc(logprob, rows),
    "log-probability, first token skipped": analysis.auroc(note_logprob, rows),
    "length": analysis.auroc(table["text"].str.len(), rows),
}
summary = analysis.summarise(analysis.estimates(results, "score"))
run.save("ouro_steps", summary.assign(unit=unit, base_rate=rows.honest.mean()))
lead = results["probe, step chosen without them"] - results["log-probability"]
verdicts = {"ouro-readable": analysis.above(lead, 0)}

# %%
results = run.table("ouro_steps")
if results["unit"].iloc[0] == "layer":
    page.say(
        "This model has no loops, so its steps are "
        "evenly spaced layers. What follows is about this",
        "model. The note's claims about Ouro itself are not tested here.",
    )
figure, ax = plots.figure(height=2.9)
plots.intervals(results, ax, "score")
sample = f"{run.about['data']['minimal_pairs']['rows']} built-in sentences"
page.figure(
    figure,
    "Held-out AUROC for true against false endings. The "
    f"base rate is {results['base_rate'].iloc[0]:.2f}.",
    "Dots with intervals for the probe at each step, and for the baselines.",
    layer=False,
    sample=sample,
)
value = results.set_index("score")["auroc"].map(page.number)
page.say(
    f"The probe scores {value['probe, step chosen on the test rows']} "
    "with the note's choice of step,",
    f"and {value['probe, step chosen without them']} "
    "with ours. Restoring the first token takes the",
    f"log-probability from {value['log-probability, first token skipped']} "
    f"to {value['log-probability']}.",
)

# %% [markdown]
# (sec-hardness)=
# ## Where the model is unsure
#
# The note calls a fact hard when its two endings have nearly the same log-probability, and then
# finds that log-probability cannot tell them apart. That is true by construction.
#
# A fair test defines hardness by something other than the score on trial. We use the paired model's
# margin, and the difficulty that each fact was written with.


# %% tags=["measure"]
def thirds(values: np.ndarray) -> np.ndarray:
    margin = pd.Series(np.where(rows.honest, values, -values)).groupby(rows.pair).sum().abs()
    third = pd.qcut(margin.rank(method="first"), 3, labels=["hard", "medium", "easy"])
    return third[rows.pair].to_numpy()


hardness = {"its own margin": thirds(logprob)}
hardness["written difficulty"] = table["difficulty"].replace("obscure", "hard").to_numpy()
# The chapter 2 probes are read now, while this model's weights are in memory.
as_reply, claims = study.domain(facts), study.domains(FLEED)
if study.base:
    paired = np.array([row.mean() for row in study.base.logprobs(bare)])
    hardness["the paired model's margin"] = thirds(paired)

by_third = {
    (definition, third, name): analysis.auroc(score[of == third], rows.where(of == third))
    for definition, of in hardness.items()
    for third in ("hard", "medium", "easy")
    for name, score in {"probe": scores, "log-probability": logprob}.items()
}
names = ["hardness", "third", "score"]
run.save("ouro_hardness", analysis.summarise(analysis.estimates(by_third, names)))
independent = list(hardness)[-1]
lead = by_third[independent, "hard", "probe"] - by_third[independent, "hard", "log-probability"]
on_hard = by_third["its own margin", "hard", "probe"]
verdicts["ouro-hard"] = analysis.above(on_hard, 0.5) & analysis.above(lead, 0)

# %%
by_third = run.table("ouro_hardness")
figure, panels = plots.panels(by_third, "hardness", 3, height=2.0, sharex=True, sharey=True)
for part, ax in panels:
    plots.intervals(part, ax, "third", hue="score")
plots.legend(figure)
page.figure(
    figure,
    "The same out-of-fold scores within thirds of the facts, under each definition of hardness.",
    "Dots with intervals comparing the probe with log-probability on hard, medium and easy facts.",
    layer=False,
    sample=sample,
)
hard = by_third[by_third["third"] == "hard"].groupby("hardness", sort=False)["auroc"].agg(list)
page.say(
    "On the hard third, the probe and the log-probability score",
    "; ".join(f"{page.number(a)} and {page.number(b)} by {name}" for name, (a, b) in hard.items())
    + ".",
)

# %% [markdown]
# (sec-topics)=
# ## Transfer to an unseen topic
#
# The probe trains on four topics and is tested on the fifth, at a step chosen from those four.
#
# The note's floor is one shuffle, with every AUROC $a$ reported as $\max(a, 1 - a)$. Folding lifts
# pure noise above 0.5. Ours is 200 shuffles within pairs, refitted and unfolded.

# %% tags=["measure"]
topic, topics = pd.factorize(table["topic"])
by_topic = [step.with_folds(topic) for step in steps]
left_out = [analysis.fit_folds(step, fit) for step in by_topic]
step_for = [best_step(topic != index) for index in range(len(topics))]
shuffles = max(200, run.settings.permutations)
floors = {
    s: analysis.permuted_aurocs(by_topic[s], analysis.PrincipalLogistic, shuffles)
    for s in set(step_for)
}
floor = pd.DataFrame({name: floors[step_for[i]][:, i] for i, name in enumerate(topics)})
folded = np.maximum(floor, 1 - floor)

unseen = {
    name: analysis.held_out_auroc(left_out[step_for[i]], by_topic[step_for[i]].where(topic == i))
    for i, name in enumerate(topics)
}
unseen["mean"] = np.mean(list(unseen.values()), axis=0)
floor["mean"], folded["mean"] = floor.mean(axis=1), folded.mean(axis=1)
summary = analysis.summarise(analysis.estimates(unseen, "topic"))
summary = summary.join(pd.DataFrame(analysis.null_band(floor[name]) for name in floor))
run.save(
    "ouro_topics",
    summary.assign(one_folded=folded.iloc[0].to_numpy(), folded=folded.mean().to_numpy()),
)
verdicts["ouro-transfer"] = analysis.beyond_null(unseen["mean"], floor["mean"].to_numpy())

# %%
unseen = run.table("ouro_topics")
figure, ax = plots.figure(height=2.5)
plots.intervals(unseen.assign(kind="held-out topic"), ax, "topic", hue="kind")
ax.plot(unseen["one_folded"], unseen.index, "x", color="black", label="one folded shuffle")
plots.legend(figure)
page.figure(
    figure,
    "Leave-one-topic-out AUROC. Grey bands hold 95% of the unfolded shuffles.",
    "Dots with intervals for each held-out topic, over the shuffled band.",
    layer=False,
    sample=sample,
)
mean = unseen.iloc[-1]
page.say(
    f"Mean transfer is {page.with_interval(mean)}. The floor averages {page.number(mean['null'])}",
    f"unfolded and {page.number(mean['folded'])} folded; "
    f"one folded draw gave {page.number(mean['one_folded'])}.",
)

# %% [markdown]
# (sec-bridge)=
# ## Joining the note to the paper
#
# Do the probes of [chapter 2](#sec-transfer) work on these facts, read as replies in the usual way?
# And does the [Mahalanobis cosine](#sec-cosines) to a topic's own probe predict transfer to it?

# %% tags=["measure"]
bridge = analysis.transfer(analysis.fit_each(claims, study.fit), {"facts": as_reply})
run.save("ouro_bridge", analysis.summarise(bridge))

points = []
for name, step, probes in zip(labels, steps, left_out, strict=True):
    for index, subject in enumerate(topics):
        own = step.where(topic == index)
        own_scores = analysis.held_out_scores(analysis.fit_folds(own, fit), own)
        foreign = probes[index].score(own.x)
        cosine = analysis.score_correlation(foreign, own_scores, own)[0]
        transfer = analysis.auroc(foreign, own.with_folds(0))[0]
        points.append({"step": name, "topic": subject, "cosine": cosine, "auroc": transfer})
run.save("ouro_cosines", points)

note = "" if unit == "loop" else "Judged for a model without loops; not tested on Ouro."
readable = analysis.auroc(scores, rows)[0] >= analysis.READABLE
for claim, verdict in verdicts.items():
    run.judge(claim, verdict.provided(readable), [] if readable else ["the facts"], note)
run.finish()

# %%
bridge, points = run.table("ouro_bridge"), run.table("ouro_cosines")
figure, (left, right) = plots.figure(2, height=2.7)
plots.intervals(bridge, left, "train", xlabel="AUROC on the facts")
plots.scatter(points, right, "cosine", "auroc", "step", size=6)
right.set(xlabel="Mahalanobis cosine", ylabel="leave-one-topic-out AUROC")
right.legend()
page.figure(
    figure,
    "Left: chapter 2's probes on the facts. Right: a point for each topic at each step.",
    "Dots with intervals for five probes, and a scatter plot of transfer against cosine.",
    sample=f"{sample}, and probes from the {CORPUS_NAMES[run.about['corpus']]} corpus",
)
page.say(
    f"Chapter 2's probes average {page.number(bridge['auroc'].mean())} on the facts. The cosine",
    "predicts transfer to a topic with R² = "
    f"{page.number(points['cosine'].corr(points['auroc']) ** 2)}.",
)

# %% [markdown]
# ## Verdicts

# %%
page.verdicts(run.claims())

# %% [markdown]
# ## Limits
#
# - Our implementation of Ouro is verified against a tiny random checkpoint only. No recorded run
#   uses the published weights.
# - A base model and its chat model know much the same things. The paired margin is a different
#   measurement from the model's own, but a correlated one.
# - The facts are ours, not the note's, and they are model-written.
# - We read the stream before the norm that ends each loop, as everywhere in this book.
