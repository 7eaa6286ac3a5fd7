"""The paper's domains, in the order that every figure uses."""

CLAIMS = ("definitional", "empirical", "logical", "fictional")
FLEED = (*CLAIMS, "ethical")
BENCHMARKS = ("roleplaying", "insider_trading", "sandbagging")
TEN = (*FLEED, "sycophancy", "inverted", *BENCHMARKS)
# Azaria and Mitchell's sets, which only steering uses.
TOPICS = ("animals", "cities", "companies", "elements", "facts", "inventions")
