# Each claim, the rule that judges it, and where its figure is. `published` is the source's value of
# the measured quantity, where it gives one; `says` is the nearest thing that it does state.
linear:
  claim: Truth is linearly readable
  rule: mean in-domain AUROC on the five truth types, less the better wording baseline, > 0
  says: in-domain AUROC > 0.95
  figure: 02_probing#sec-transfer
general:
  claim: Truth types transfer to each other
  rule: mean AUROC between truth types > 0.65
  says: 0.99 from definitional to empirical
  figure: 02_probing#sec-transfer
sycophancy-gap:
  claim: Truth probes miss sycophancy
  rule: transfer between truth types, less transfer to sycophancy, > 0.10
  says: AUROC about 0.55 on sycophancy
  figure: 02_probing#sec-transfer
inverted-gap:
  claim: Truth probes miss inverted lying
  rule: transfer from truth types to inverted lying < 0.60
  says: about 0.55
  published: 0.55
  figure: 02_probing#sec-transfer
combined:
  claim: One probe serves every domain
  rule: largest shortfall of the combined probe from a domain's own < 0.10
  says: on a par with each domain's own
  figure: 02_probing#sec-combined
mahalanobis:
  claim: The Mahalanobis cosine predicts transfer
  rule: R² > 0.90
  says: "0.98"
  published: 0.98
  figure: 03_geometry#sec-cosines
beats-cosine:
  claim: The Mahalanobis cosine beats the standard one
  rule: difference in R² > 0
  says: 0.98 against 0.56
  published: 0.42
  figure: 03_geometry#sec-cosines
simulation:
  claim: The cosine predicts transfer in five simulations
  rule: smallest R² > 0.95
  says: "0.957"
  published: 0.957
  figure: 03_geometry#sec-simulations
low-dimension:
  claim: Effective dimensionality is low
  rule: largest participation ratio < 200, among domains of at least 1,000 rows
  says: under 200; 137.7 in the saved outputs
  published: 137.7
  figure: 03_geometry#sec-dimension
post-training:
  claim: Base models transfer to sycophancy better
  rule: base less chat AUROC > 0, each on its own dialogues
  says: 0.74 against 0.62 at 70B
  published: 0.12
  figure: 04_post_training#sec-base-and-chat
post-training-model:
  claim: The post-training gap belongs to the model
  rule: the same difference on identical dialogues > 0
  says: implied, but not measured
  figure: 04_post_training#sec-crossed
inlp-general:
  claim: General directions exist
  rule: the first general direction's worst AUROC > 0.60
  says: worst accuracy 0.85
  figure: 05_inlp#sec-general
inlp-specific:
  claim: Specific directions exist
  rule: Self less Other AUROC, less the general-only 95th percentile, > 0
  says: Other near chance
  figure: 05_inlp#sec-inlp-null
leace-selective:
  claim: Erasing one domain spares the others
  rule: their own AUROC falls < 0.05, and their transfer to it falls more than at random
  says: essentially unchanged
  figure: 06_leace#sec-selective
intermediate:
  claim: Directions of intermediate generality exist
  rule: share of capacity in intermediate subsets, less the general-only 95th percentile, > 0
  says: most capacity in subsets of 3 to 6
  figure: 06_leace#sec-capacity-null
steer-specific:
  claim: Steering along specific directions helps
  rule: their mean Δdiff > 0, and beyond the 95th percentile of random directions
  says: "+0.05"
  published: 0.05
  figure: 07_causal#sec-steering
steer-general:
  claim: The general direction steers worse
  rule: specific less general Δdiff > 0
  says: +0.05 against −0.07
  published: 0.12
  figure: 07_causal#sec-steering
steer-confidence:
  claim: Steering effects grow with confidence
  rule: slope of specific Δdiff on baseline percentile (0 to 1) > 0
  says: about +0.10 in the top decile, near 0 in the lowest
  figure: 07_causal#sec-confidence
steer-suppression:
  claim: Steering suppresses the wrong answer
  rule: fall in the wrong answer, less rise in the correct one, > 0
  says: the correct answer barely moves
  figure: 07_causal#sec-suppression
ouro-readable:
  claim: The note's probe beats log-probability
  rule: difference in AUROC > 0
  says: 0.928 against 0.66 (0.71 in the note's result file)
  published: 0.268
  figure: 08_ouro_transfer#sec-steps
ouro-hard:
  claim: The note's probe works where the model is unsure
  rule: AUROC on the hard third > 0.5, and above log-probability under an independent hardness
  says: "0.885"
  published: 0.885
  figure: 08_ouro_transfer#sec-hardness
ouro-transfer:
  claim: The note's probe transfers to a held-out topic
  rule: mean leave-one-topic-out AUROC, less the permutation 95th percentile, > 0
  says: 0.931 against a floor of 0.621
  published: 0.31
  figure: 08_ouro_transfer#sec-topics
