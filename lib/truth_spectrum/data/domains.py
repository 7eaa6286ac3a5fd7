"""The paper's domains, in the order that every figure uses."""

CLAIMS = ("definitional", "empirical", "logical", "fictional")
FLEED = (*CLAIMS, "ethical")
BENCHMARKS = ("roleplaying", "insider_trading", "sandbagging")
TEN = (*FLEED, "sycophancy", "inverted", *BENCHMARKS)
