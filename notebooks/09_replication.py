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
# This chapter judges every claim, for every recorded run and for any of your own. It reads their
# saved estimates, and measures nothing.
#
# A claim is **replicated** if its 95% interval lies wholly on the claim's side of the threshold,
# **not replicated** if wholly on the other, and otherwise **inconclusive**. Where a rule has
# several parts, all must hold. The numbers are the first fold seed's, and its verdict becomes
# inconclusive unless 80% of the seeds give it.
#
# A claim that is judged against a simulated null fails only if its effect is surely too small to
# matter. Merely not exceeding the null is inconclusive.
#
# A claim is **not testable** if a domain that it needs is missing, or if that domain's own probe
# scores under 0.65. Some tests have a further condition, which their verdict names. A claim is
# **not tested** if its chapter or its null was not run.

# %% tags=["parameters"]
runs = None  # A list of folders to read; by default, the recorded runs and those under `out`.
out = None  # A run's folder; by default, everything under runs/.

# %% tags=["setup"]
from pathlib import Path

import pandas as pd

from truth_spectrum import plots, show
from truth_spectrum.claims import CLAIMS, OUTCOMES
from truth_spectrum.data import domains
from truth_spectrum.locations import RECORDED
from truth_spectrum.runs.folder import RUNS, find_runs
from truth_spectrum.runs.gather import describe_runs, gather

roots = [Path(root) for root in runs] if runs else [RECORDED, Path(out or RUNS)]
found = describe_runs(find_runs(*roots))
verdicts = {row.run: row.folder.verdicts() for row in found.itertuples()}

# %% [markdown]
# (sec-runs)=
# ## The runs

# %%
listing = found.assign(millions=(found["parameters"] / 1e6).round())
show.table(
    listing[["run", "millions", "chapters", "seeds", "commit"]].rename(
        columns={"millions": "parameters, millions", "seeds": "fold seeds"}
    ),
    "Each run, how many chapters it holds, and the code that measured it. With one fold seed, a "
    "verdict near its threshold may not survive another.",
)
ratio = 70e9 / found["parameters"].max()
show.numbers(times_smaller=round(ratio) if ratio > 2 else None)

# %% [markdown]
# The largest model here is about {glue:text}`times_smaller` times smaller than the paper's 70B
# model. A claim that fails here may still hold there. So a verdict judges the contrast that a claim
# makes, and not whether we match its number.
#
# (sec-verdicts)=
# ## The paper's claims
#
# A claim leads to its rule and to every run's numbers, and from there to its figure.

# %%
of_paper = [claim for claim in CLAIMS if not claim.startswith("ouro")]
show.scoreboard(verdicts, of_paper)
outcomes = pd.DataFrame({run: [own[c].outcome for c in of_paper] for run, own in verdicts.items()})
tally = outcomes.apply(pd.Series.value_counts).reindex(OUTCOMES).fillna(0).astype(int)
show.table(tally.T.rename_axis("run"), "The count of each verdict.")

# %% [markdown]
# ## The Ouro note's claims
#
# These are claims about a looped model. [Chapter 8](08_ouro_transfer) runs the note's experiment on
# any model, but only a looped one gets a verdict.

# %%
show.scoreboard(verdicts, [claim for claim in CLAIMS if claim.startswith("ouro")])

# %% [markdown]
# (sec-revised)=
# ## Rules that changed
#
# Most rules were fixed before the experiments were built. These were revised after the first
# results, because the earlier form was unsound. A run that was measured for an earlier rule gets no
# verdict from it.

# %%
revised = [(claim.text, claim.revised, claim.rule) for claim in CLAIMS.values() if claim.revised]
show.table(
    pd.DataFrame(revised, columns=["claim", "what was wrong", "the rule now"]),
    "The rules that were revised after the first results.",
)

# %% [markdown]
# (sec-size)=
# ## How results move with model size
#
# Each point below is the first number of a verdict above, so it leaves out the same domains. Runs
# can differ in their samples too.

# %%
trending = ["linear", "general", "sycophancy-gap", "inverted-gap", "combined", "mahalanobis"]
trend = (
    gather(found, "claims").query("claim in @trending").dropna(subset=["measured", "parameters"])
)
trend = trend.assign(
    result=[
        f"{row.claim}: {verdicts[row.run][row.claim].parts[0].quantity}"
        for row in trend.itertuples()
    ],
    billions=trend["parameters"] / 1e9,
    corpus=trend["corpus"].replace("builtin", "built-in"),
).sort_values("billions", kind="stable")
show.figure(
    plots.curves(
        trend[["result", "run", "corpus", "billions", "measured", "low", "high"]],
        *("billions", "measured", "corpus", "result"),
        reference=None,
        label="",
        x_label="billions of parameters",
        log_x=True,
        share=False,
    ),
    "Headline results against model size, with 95% intervals. A result is absent where its run "
    "gives it no number.",
)

# %% [markdown]
# (sec-corpora)=
# ## The authors' claims and ours
#
# The authors' false claims are often shorter than their true ones, or absurd. Ours are
# counterbalanced, so wording says nothing. If a probe is partly reading wording, it will do better
# on theirs.

# %%
probed = gather(found, "transfer").reindex(
    columns=[*found, "train", "test", "auroc", "low", "high"]
)
worded = gather(found, "audit").rename(columns={"domain": "test", "baseline": "score"})
both = pd.concat([probed.query("train == test").assign(score="probe"), worded])
both = both[both["test"].isin(domains.CLAIMS)]
both = both[both.groupby("model")["corpus"].transform("nunique") == 2]
if len(both):
    show.figure(
        plots.intervals(
            both[["run", "test", "score", "auroc", "low", "high"]], "test", hue="score", by="run"
        ),
        "In-domain AUROC of the probe and of the wording baselines, for each model that ran on "
        "both corpora. The samples differ in size too, and more rows make a better probe.",
    )
    mean = both[both["score"] == "probe"].groupby("corpus")["auroc"].mean()
    show.numbers(on_theirs=mean["public"], on_ours=mean["builtin"])

# %% [markdown]
# Over those models, the probe averages {glue:text}`on_theirs` on the authors' claims, and
# {glue:text}`on_ours` on ours.
#
# ## Limits
#
# - The verdicts are many, and their intervals are not corrected for that.
# - All recorded models come from one maker.
# - The [departures](/book/departures) from the authors' protocol are listed in one place.
