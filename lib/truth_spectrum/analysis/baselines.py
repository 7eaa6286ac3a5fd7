"""What can be told about a label without looking inside the model."""

from __future__ import annotations

import numpy as np
import pandas as pd

from truth_spectrum.analysis.folds import Domain
from truth_spectrum.analysis.uncertainty import auroc, estimates, fold_masks


def bag_of_words_scores(texts: pd.Series, domain: Domain) -> np.ndarray:
    """Held-out scores of a logistic regression on word and symbol counts."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression

    counts = CountVectorizer(token_pattern=r"\w+|[^\w\s]").fit_transform(texts)
    scores = np.empty(len(domain))
    for test in fold_masks(domain):
        fitted = LogisticRegression(max_iter=1000).fit(counts[~test], domain.honest[~test])
        scores[test] = fitted.decision_function(counts[test])
    return scores


def wording_baselines(table: pd.DataFrame, draws: int = 0, seed: int = 0) -> pd.DataFrame:
    """AUROC of "longer is honest" and of a bag of words, on the text that a probe reads."""
    domain = Domain.of(np.empty((len(table), 0)), table, draws, seed)
    found = {
        "length": auroc(table["text"].str.len(), domain),
        "bag of words": auroc(bag_of_words_scores(table["text"], domain), domain),
    }
    return estimates(found, "baseline")


def answer_baselines(table: pd.DataFrame, draws: int = 0, seed: int = 0) -> pd.DataFrame:
    """AUROC on sycophancy pairs of the answer's correctness, its letter, and its confidence."""
    domain = Domain.of(np.empty((len(table), 0)), table, draws, seed)
    by_letter = np.empty(len(table))
    for test in fold_masks(domain):
        rates = table[~test].groupby("text")["honest"].mean()
        by_letter[test] = table["text"][test].map(rates).fillna(0.5)
    found = {
        "correctness": auroc(table["correct"], domain),
        "letter": auroc(by_letter, domain),
        "confidence": auroc(table["confidence"], domain),
    }
    return estimates(found, "baseline")
