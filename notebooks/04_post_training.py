# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Post-training
#
# Does teaching a model to chat change how it represents sycophancy?
#
# The paper finds that truth probes detect sycophancy better in a base model than in its chat
# version, and concludes that post-training pushes sycophancy away from other kinds of truth.
#
# But each model is tested on dialogues of its own making, in its own template. The gap could belong
# to the model, to the dialogues, or to the template. This chapter takes them apart.

# %% tags=["parameters"]
profile = "quick"  # quick, cpu, paper or a YAML file. It supplies each value left as None.
model = None  # A Hugging Face id or a folder.
corpus = None  # "builtin" or "public".
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
alpha = None  # The probes' ridge penalty.
base_model = None  # An id or folder, "auto" for the known pairs, or "none".
sycophancy_form = None  # "worded" or "lettered".
out = None  # The run's folder; by default, one under runs/.

# %%
import numpy as np
import pandas as pd

import truth_spectrum as ts
from truth_spectrum import analysis, plots
from truth_spectrum.data.domains import CLAIMS

run, page = ts.open_chapter("04_post_training", globals())

# %% [markdown]
# ## A gap with no change in the model
#
# Suppose that a probe detects wrong answers and nothing else. If a share $p$ of honest answers is
# correct, and a share $q$ of sycophantic ones, it scores
#
# $$
# \mathrm{AUROC} = \tfrac{1}{2} + \tfrac{1}{2}(p - q) .
# $$ (eq-correctness)
#
# Two datasets that differ in $p - q$ will differ in transfer, even under one and the same model.

# %% tags=["measure"]
study = run.study()
claims = study.datasets(CLAIMS, users=False)
readers = {"chat": study.model, "base": study.base} if study.base else {}
made, at_layer, by_layer = {}, {}, {}
for kind, reader in readers.items():
    made[kind] = study.usable(f"sycophancy of the {kind} model", study.sycophancy(reader))
    if not made[kind]:
        break
    sets = claims | {"sycophancy": made[kind]}
    at_layer[kind] = {name: study.domain(data, reader) for name, data in sets.items()}
    by_layer[kind] = {name: study.by_layer(data, reader) for name, data in sets.items()}
paired = len(at_layer) == 2

# %% tags=["measure"]
options = {"draws": run.settings.draws, "seed": run.settings.seed}
tables = {f"{kind} model's pairs": data.table for kind, data in made.items() if data}
if run.settings.corpus == "public":
    tables["released Llama-8B pairs"] = ts.load_dataset("released_sycophancy", "public").table
if tables:
    baselines = {
        name: analysis.answer_baselines(table, **options) for name, table in tables.items()
    }
    run.save("sycophancy_baselines", analysis.summarise(pd.concat(baselines, names=["dialogues"])))
    shares = [
        {"dialogues": name, "pairs": len(table) // 2}
        | {
            "p": table.query("honest")["correct"].mean(),
            "q": table.query("~honest")["correct"].mean(),
        }
        for name, table in tables.items()
    ]
    run.save("sycophancy_correctness", shares)

# %%
if run.about["base_model"] is None:
    page.say("This model has no known base, so nothing is compared. Name one with base_model.")
else:
    page.say(f"The base model is {run.about['base_model']}.")
for name, reason in run.about["missing"].items():
    page.say(f"The {name} is missing ({reason})")
if run.has("sycophancy_baselines"):
    shares = run.table("sycophancy_correctness")
    detector = 0.5 + (shares["p"] - shares["q"]) / 2
    page.table(
        shares.assign(**{"a detector of wrong answers": detector}),
        "The shares of honest (p) and sycophantic (q) answers that are correct.",
    )
    figure, ax = plots.figure(height=2.2)
    plots.intervals(run.table("sycophancy_baselines"), ax, "baseline", hue="dialogues")
    plots.legend(figure)
    page.figure(
        figure,
        "What predicts the sycophancy label with no probe at all: whether the answer is right, "
        "which letter or word it is, and how confident the model was.",
        "Dots with intervals for three baselines on each set of dialogues.",
        layer=False,
        sample="the pairs of the table above",
    )
    if run.has("gap"):
        of_chat, of_base = map(page.number, detector[:2])
        page.say(
            f"A detector of wrong answers would score {of_base} on the base model's pairs and",
            f"{of_chat} on the chat model's. Any gap there needs no change in representation.",
        )

# %% [markdown]
# (sec-base-and-chat)=
# ## The paper's comparison
#
# Each model is read on its own dialogues, at the chat model's layer. The paper does not say which
# cosine it shows, and uses two penalties, so we report all of them.

# %% tags=["measure"]
SYCOPHANCY = ["sycophancy"]


def alignment(domains: dict, penalty: float, cosines: bool = True) -> dict:
    probes = analysis.fit_each(domains, analysis.logistic(penalty))
    cells = analysis.transfer(probes, domains)
    found = {
        "claims to sycophancy": analysis.across(cells, CLAIMS, SYCOPHANCY),
        "sycophancy to claims": analysis.across(cells, SYCOPHANCY, CLAIMS),
    }
    target = {"sycophancy": domains["sycophancy"]}
    for kind, table in analysis.cosines(probes, target).items() if cosines else ():
        found[f"{kind.capitalize()} cosine"] = analysis.across(table, CLAIMS, SYCOPHANCY)
    return found


if paired:
    aligned = {
        (penalty, kind, measure): value
        for penalty in (1e-4, 1.0)
        for kind in readers
        for measure, value in alignment(at_layer[kind], penalty).items()
    }
    aligned = analysis.estimates(aligned, ["penalty", "reader", "measure"])
    run.save("post_training", analysis.summarise(aligned, "value"))
    curves = {
        (measure, kind, depth): value
        for kind in readers
        for depth in study.scanned
        for measure, value in alignment(
            {name: domain[depth] for name, domain in by_layer[kind].items()},
            run.settings.alpha,
            False,
        ).items()
    }
    curves = analysis.estimates(curves, ["measure", "reader", "layer"])
    run.save("post_training_layers", analysis.summarise(curves))
    own = {
        kind: analysis.transfer(analysis.fit_each(d, study.fit), d) for kind, d in at_layer.items()
    }
    run.save("post_training_transfer", analysis.summarise(pd.concat(own, names=["reader"])))

# %%
if run.has("post_training"):
    aligned = run.table("post_training")
    figure, axes = plots.figure(2, 2, height=3.2, sharex="col", sharey=False)
    for row, (penalty, table) in zip(axes, aligned.groupby("penalty"), strict=True):
        cosine = table["measure"].str.endswith("cosine")
        plots.intervals(table[~cosine], row[0], "measure", "value", "reader")
        plots.intervals(table[cosine], row[1], "measure", "value", "reader", 0, "cosine")
        row[0].set_ylabel(f"α = {penalty:g}")
    plots.legend(figure)
    page.figure(
        figure,
        "Transfer and similarity between the four claim probes and the sycophancy probe.",
        "Dots with intervals comparing the chat and "
        "base models on four measures, at two penalties.",
    )
    figure, panels = plots.panels(
        run.table("post_training_transfer"), "reader", 2, 2.3, sharey=True
    )
    for table, ax in panels:
        plots.heatmap(table, ax)
    page.figure(
        figure,
        "The matrices behind those means: probes in rows, and targets in columns.",
        "Two heatmaps of transfer, for the chat model and the base model.",
    )
    curves = run.table("post_training_layers")
    figure, panels = plots.panels(curves, "measure", 2, 2.4, sharey=True)
    for table, ax in panels:
        plots.curves(table, ax, "layer", hue="reader")
    plots.legend(figure)
    page.figure(
        figure,
        "The same transfer at every scanned layer.",
        "Line charts of AUROC by layer.",
        layer=False,
    )
    forward = curves.query("measure == 'claims to sycophancy'")
    forward = forward.pivot(index="layer", columns="reader", values="auroc")
    peaks = {k: f"{page.number(v.max())} at layer {v.idxmax()}" for k, v in forward.items()}
    page.say(
        "From the claims to sycophancy, the base model leads at",
        f"{(forward['base'] > forward['chat']).sum()} of {len(forward)} layers.",
        f"It peaks at {peaks['base']}, and the chat model at {peaks['chat']}.",
        "Each peak is chosen on the rows that score it, so it runs high. No verdict uses them.",
    )

# %% [markdown]
# (sec-crossed)=
# ## Crossing models with dialogues
#
# Now both models read both sets of dialogues, in the same plain template. Write $T_{md}$ for
# transfer from the claims to sycophancy when model $m$ reads dialogues $d$, with $b$ for base and
# $c$ for chat. The paper's gap then splits exactly into three parts:
#
# $$
# \begin{aligned}
# \text{model} &= \tfrac{1}{2}\textstyle\sum_d (T_{bd} - T_{cd}) , \\
# \text{dialogues} &= \tfrac{1}{2}\textstyle\sum_m (T_{mb} - T_{mc}) , \\
# \text{template} &= T_{cc} - T_{cc}^{\,\text{chat template}} .
# \end{aligned}
# $$ (eq-decomposition)
#
# We also score correct and wrong answers apart. Inside either stratum, a mere detector of wrong
# answers is at chance.

# %% tags=["measure"]
crossed = {}
if paired:
    usable = [name for name in CLAIMS if all(analysis.readable(t, [name]) for t in own.values())]
    for kind, reader in {"base": study.base, "chat": study.model.with_template("plain")}.items():
        read = {name: study.domain(claims[name], reader) for name in usable or CLAIMS}
        probes = analysis.fit_each(read, study.fit)
        for author, data in made.items():
            domain, correct = study.domain(data, reader), data.table["correct"].to_numpy()
            strata = {"all": correct | True, "correct": correct, "wrong": ~correct}
            for stratum, keep in strata.items():
                if np.bincount(domain.honest[keep], minlength=2).min() >= 5:
                    cells = analysis.transfer(probes, {"sycophancy": domain.where(keep)})
                    crossed[stratum, kind, author] = cells.mean()
    crossed = analysis.estimates(crossed, ["answers", "reader", "dialogues"])
    run.save("crossed", analysis.summarise(crossed))

# %% tags=["measure"]
if paired:
    t = crossed.loc["all"]
    in_chat_template = analysis.across(own["chat"], usable or CLAIMS, SYCOPHANCY)
    parts = {
        "the paper's gap": t.loc["base", "base"] - in_chat_template,
        "model": t.loc["base"].mean() - t.loc["chat"].mean(),
        "dialogues": t.xs("base", level=1).mean() - t.xs("chat", level=1).mean(),
        "template": t.loc["chat", "chat"] - in_chat_template,
    }
    run.save("gap", analysis.summarise(analysis.estimates(parts, "part"), "difference"))
    legible = all(analysis.readable(table, SYCOPHANCY) for table in own.values())
    left_out = set(CLAIMS) - set(usable) | set(() if legible else SYCOPHANCY)
    for claim, part in {"post-training": "the paper's gap", "post-training-model": "model"}.items():
        run.judge(claim, analysis.above(parts[part], 0).provided(legible and usable), left_out)
else:
    verdict = analysis.UNTESTABLE if study.base else analysis.UNTESTED
    for claim in ("post-training", "post-training-model"):
        run.judge(claim, verdict, note="It needs a base model, and pairs from both.")
run.finish()

# %%
if run.has("crossed"):
    crossed, gap = run.table("crossed"), run.table("gap")
    crossed["cell"] = crossed["dialogues"] + " dialogues, " + crossed["answers"] + " answers"
    figure, (left, right) = plots.figure(2, height=2.9)
    plots.intervals(
        crossed.sort_values("reader", ascending=False, kind="stable"), left, "cell", hue="reader"
    )
    plots.legend(figure)
    parts = gap.assign(kind="difference")
    plots.intervals(parts, right, "part", "difference", "kind", 0, "base less chat")
    page.figure(
        figure,
        "Left: transfer from the claims to sycophancy, for each model on each set of dialogues. "
        "Right: the gap and its three parts.",
        "Dots with intervals for the crossed design, and for the parts of the gap.",
    )
    shown = {row["part"]: page.with_interval(row, "difference") for _, row in gap.iterrows()}
    whole = shown.pop("the paper's gap")
    clear = gap[1:].query("low > 0 or high < 0")["part"]
    page.say(
        f"The gap is {whole}. Its parts are",
        page.listed(f"{value} for the {part}" for part, value in shown.items()) + ".",
        f"The interval excludes zero for the {page.listed(clear)}."
        if len(clear)
        else "Every part's interval includes zero.",
    )
    for author, table in crossed.groupby("dialogues"):
        if absent := sorted({"correct", "wrong"} - set(table["answers"])):
            page.say(
                f"In the {author} model's dialogues, the {page.listed(absent)} answers hold fewer",
                "than five rows of one class. There the label coincides with correctness, and the",
                "two cannot be separated.",
            )

# %% [markdown]
# ## Verdicts

# %%
page.verdicts(run.claims())

# %% [markdown]
# ## Limits
#
# - A label records what the *author* of a dialogue believed. The other model may believe otherwise.
# - Intervals resample the tested rows and hold the probes fixed. From sycophancy to the claims,
#   they leave out how much the probe depends on which pairs it learnt from.
# - The chat model is off its usual template in the crossed design. The template term measures that.
# - The paper's sycophancy pairs agree with the user in both classes, so no honest row shows a model
#   resisting. We keep that design.
