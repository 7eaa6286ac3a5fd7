# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Appendix: probe design
#
# How much do the probe's details matter?
#
# The paper compares three kinds of probe and three ways to pool tokens, then tunes the penalty. It
# settles on logistic regression, the mean over tokens, and $\alpha = 10^{-4}$. The rest of this
# book follows those choices, whatever this page finds.

# %% tags=["parameters"]
profile = "quick"  # quick, cpu, paper or a YAML file. It supplies each value left as None.
model = None  # A Hugging Face id or a folder.
corpus = None  # "builtin" or "public".
datasets = None  # Your own files, as further domains.
layer = None  # A number, or "best".
alpha = None  # The probes' ridge penalty.
design_pairs = None  # How many pairs of each claim domain, or "all".
out = None  # The run's folder; by default, one under runs/.

# %%
import truth_spectrum as ts
from truth_spectrum import analysis, plots
from truth_spectrum.data.domains import CLAIMS
from truth_spectrum.runs.settings import rows

run, page = ts.open_chapter("a_probe_design", globals())

# %% [markdown]
# (sec-designs)=
# ## Three probes
#
# Besides [logistic regression](02_probing), there are two closed forms. With $\delta$ the
# difference of the class means and $S$ the covariance within classes,
#
# $$
# w_{\text{means}} = \delta, \qquad w_{\text{LDA}} = S^{-1} \delta .
# $$ (eq-designs)
#
# Rows are fewer than dimensions, so $S$ is shrunk by Ledoit and Wolf's rule. Each design trains at
# the five best layers, with $\alpha = 1$, and is always tested on the mean over tokens.

# %% tags=["measure"]
study = run.study()
sets = study.datasets(CLAIMS, rows(run.settings.design_pairs, each=2) or "all", users=False)
best = sorted(study.layer_search(study.model).nlargest(5).index)
for data in sets.values():
    study.model.extract(data, {*best, study.layer}, "tokens")


def across(read: dict, tokens: str, fit: object) -> object:
    probes = analysis.fit_each({name: pooled[tokens] for name, pooled in read.items()}, fit)
    cells = analysis.transfer(probes, {name: pooled["mean"] for name, pooled in read.items()})
    return analysis.across(cells, CLAIMS, CLAIMS)


found = {}
for depth in best:
    read = {name: study.by_pooling(data, depth) for name, data in sets.items()}
    for scaled, scaling in ((True, "standardised"), (False, "raw")):
        fits = {
            "logistic": analysis.logistic(1, scaled),
            "difference of means": analysis.difference_of_means(scaled),
            "LDA": analysis.lda(scaled),
        }
        for design, fit in fits.items():
            for tokens in ("mean", "last", "tokens"):
                found[design, tokens, scaling, depth] = across(read, tokens, fit)
found = analysis.estimates(found, ["design", "pooling", "scaling", "layer"])
run.save("designs", analysis.summarise(found))
run.save("design_means", analysis.summarise(found.groupby(level=[0, 1, 2], sort=False).mean()))

# %%
means = run.table("design_means")
means["trained on"] = means["pooling"].map(
    {"mean": "the mean", "last": "the last token", "tokens": "every token"}
)
figure, panels = plots.panels(means, "scaling", 2, height=2.2, sharex=True, sharey=True)
for table, ax in panels:
    plots.intervals(table, ax, "design", hue="trained on", xlabel="cross-domain AUROC")
plots.legend(figure)
layers = page.listed(run.table("designs")["layer"].unique())
pairs = run.parameters["design_pairs"]
page.figure(
    figure,
    f"Transfer among the claim domains, averaged over layers {layers}.",
    "Dots with intervals for each design, pooling and scaling.",
    layer=False,
    sample="" if pairs == "all" else f"up to {pairs} pairs of each claim domain",
)
top = means.loc[means["auroc"].idxmax()]
page.say(
    f"The highest is {top['design']} on {top['trained on']}, "
    f"{top['scaling']}: {page.with_interval(top)}.",
    f"The paper's design scores {page.with_interval(means.iloc[0])}. The highest of many is",
    "flattered by the choosing.",
)

# %% [markdown]
# ## The penalty

# %% tags=["measure"]
domains = study.domains(CLAIMS, users=False)
curve = {}
for power in (-6, -4, -2, 0, 2, 4):
    cells = analysis.transfer(analysis.fit_each(domains, analysis.logistic(10.0**power)), domains)
    curve["in domain", power] = analysis.in_domain(cells).mean()
    curve["across domains", power] = analysis.across(cells, CLAIMS, CLAIMS)
run.save("penalties", analysis.summarise(analysis.estimates(curve, ["kind", "log10 α"])))
run.finish()

# %%
curve = run.table("penalties")
figure, ax = plots.figure(height=2.6)
plots.curves(curve, ax, "log10 α", hue="kind")
plots.legend(figure)
page.figure(
    figure,
    "Logistic regression at each penalty.",
    "Line chart of AUROC against the penalty.",
    sample="all the claims of chapter 2",
)
by_power = curve[curve["kind"] == "across domains"].set_index("log10 α")["auroc"]
page.say(
    f"Transfer peaks at α = {10.0 ** by_power.idxmax():g}, with {page.number(by_power.max())}.",
    f"At the paper's α it is {page.number(by_power[-4])}.",
)

# %% [markdown]
# ## Limits
#
# - The comparison of designs uses a sample of the claims, since a row for every token is costly.
# - The authors' stochastic solver stops short of the optimum, which acts as a further penalty.
#   Their $\alpha$ is therefore not quite ours.
