# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Did it replicate?
#
# This chapter reads the other chapters' tables, for every recorded run and for any of your own.
#
# Each claim has a rule that was fixed before the experiments were built, apart from the
# [changes](/book/departures) that we list. A claim is **replicated** if its 95% interval lies
# wholly on the claim's side of the threshold, **not replicated** if wholly on the other, and
# otherwise **inconclusive**. It is **not testable** if a domain that it needs is missing, or if
# that domain's own probe scores under 0.65. It is **not tested** if it was not run.

# %% tags=["parameters"]
runs = None  # A list of folders to read; by default, the recorded runs and those under `out`.
out = None  # A run's folder; by default, everything under runs/.

# %%
from pathlib import Path

import pandas as pd

from truth_spectrum import plots
from truth_spectrum.locations import RECORDED
from truth_spectrum.runs.claims import CLAIMS, describe_runs, gather
from truth_spectrum.runs.folder import RUNS, find_runs
from truth_spectrum.runs.page import VERDICTS, Page

page = Page()
roots = [Path(root) for root in runs] if runs else [RECORDED, Path(out or RUNS)]
found = describe_runs(find_runs(*roots))
claims = gather(found, "claims")

# %% [markdown]
# (sec-runs)=
# ## The runs

# %%
page.table(
    found.assign(millions=(found["parameters"] / 1e6).round())[
        ["run", "millions", "chapters", "commit"]
    ].rename(columns={"millions": "parameters, millions"}),
    "Each run, how many of the nine measuring chapters it holds, and the code that measured it.",
)
ratio = 70e9 / found["parameters"].max()
if ratio > 2:
    page.say(
        f"The largest model here is about {ratio:.0f} times smaller than the paper's 70B model.",
        "A claim that fails here may still hold there, so a verdict judges the contrast that a",
        "claim makes, and not whether we match its number.",
    )

# %% [markdown]
# (sec-verdicts)=
# ## The paper's claims
#
# Under each verdict is the quantity that the rule judges, with its interval. A claim links to its
# figure, and that chapter's last table gives the rule and the domains that were left out.

# %%
of_paper = [claim for claim in CLAIMS if not claim.startswith("ouro")]
page.scoreboard(claims, of_paper, found["run"])
tally = pd.crosstab(*(claims[claims["claim"].isin(of_paper)][name] for name in ("run", "verdict")))
tally = tally.reindex(index=found["run"], columns=VERDICTS, fill_value=0)
tally["not tested"] += len(of_paper) - tally.sum(axis=1)
page.table(tally.reset_index(), "The count of each verdict.")

# %% [markdown]
# ## The Ouro note's claims
#
# A model without loops is judged on its own account, with evenly spaced layers for steps.

# %%
absent = [] if found["looped"].any() else ["Ouro itself"]
page.scoreboard(claims, [c for c in CLAIMS if c.startswith("ouro")], [*found["run"], *absent])

# %% [markdown]
# (sec-size)=
# ## How results move with model size

# %%
means = gather(found, "transfer_means").rename(columns={"to": "result", "auroc": "value"})
means = means[means["result"] != "honest prompt"]
means["result"] = "AUROC: " + means["result"].str.replace(r"^(?!between)", "to ", regex=True)
titles = {
    "linear": "AUROC above wording",
    "combined": "shortfall of the combined probe",
    "mahalanobis": "R² of the Mahalanobis cosine",
}
judged = claims[claims["claim"].isin(titles)].rename(columns={"measured": "value"})
trend = pd.concat([means, judged.assign(result=judged["claim"].map(titles))]).dropna(subset="value")
trend = trend.assign(billions=trend["parameters"] / 1e9).sort_values(
    ["corpus", "billions"], kind="stable"
)

figure, panels = plots.panels(trend, "result", columns=3, height=2.0, sharex=True)
for table, ax in panels:
    plots.curves(table, ax, "billions", "value", "corpus", reference=None, ylabel="")
    ax.vlines(table["billions"], table["low"], table["high"], color="grey", linewidth=0.6)
    sizes = trend["billions"].unique()
    ax.set(xscale="log", xlabel="")
    ax.set_xticks(sizes, [f"{size:.2g}" for size in sizes])
    ax.minorticks_off()
figure.supxlabel("billions of parameters", size=9)
plots.legend(figure)
page.figure(
    figure,
    "Six headline results against model size, with 95% intervals. Runs can differ in their "
    "samples too, and a result is absent where its run lacks the domains.",
    "Six small line charts of results against the number of parameters.",
)

# %% [markdown]
# (sec-corpora)=
# ## The authors' claims and ours
#
# The authors' false claims are often shorter than their true ones, or absurd. Ours are
# counterbalanced, so wording says nothing. If a probe is partly reading wording, it will do better
# on theirs.

# %%
cells = gather(found, "transfer").query("train == test").assign(score="probe")
words = gather(found, "audit").rename(columns={"domain": "test", "baseline": "score"})
both = pd.concat([cells, words]).query(
    "test in ['definitional', 'empirical', 'logical', 'fictional']"
)
both = both[both.groupby("model")["corpus"].transform("nunique") == 2]
if len(both):
    figure, panels = plots.panels(both, "run", columns=2, height=2.1, sharex=True, sharey=True)
    for table, ax in panels:
        plots.intervals(table, ax, "test", hue="score", xlabel="in-domain AUROC")
    plots.legend(figure)
    page.figure(
        figure,
        "The probe beside the wording baselines, for each model that ran on both corpora. The "
        "samples differ in size too, and more rows make a better probe.",
        "Dots with intervals for the probe, length and bag of words, on each corpus.",
    )
    mean = both.groupby(["corpus", "score"])["auroc"].mean().map(page.number)
    page.say(
        f"The probe averages {mean['public', 'probe']} on the authors' claims and",
        f"{mean['builtin', 'probe']} on ours.",
    )
else:
    page.say("No model has been run on both corpora.")

# %% [markdown]
# ## Limits
#
# - The verdicts are many, and their intervals are not corrected for that.
# - All recorded models come from one family.
# - The [departures](/book/departures) from the authors' protocol are listed in one place.
