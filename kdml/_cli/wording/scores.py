"""What `kdml.evaluate` measured."""

import pandas as pd

from kdml._cases.model.cells import amount_in_words

RECALL = "Recall: the share of each class's rows that were predicted rightly."
_SPLITS = {
    "random": "by {folds}-fold cross-validation on {rows}",
    "repeats": "by {folds}-fold cross-validation on {rows}, with repeated rows kept in one fold",
    "groups": "by {folds}-fold cross-validation on {rows}, with each group kept in one fold",
    "time": "on {rows}, each predicted from earlier rows only",
    "test": "by the saved model on {rows}",
}


def is_of_classes(scores: pd.DataFrame) -> bool:
    """Tell scores of classes from scores of amounts."""
    return "error" in scores


def method(scores: pd.DataFrame, y: pd.Series) -> str:
    """Say how the errors were measured."""
    n_rows = scores.attrs["rows"]
    split = scores.attrs["split"]
    rows = f"{len(y):,} rows"
    if n_rows < len(y):
        rows = (
            f"{n_rows:,} of the {rows}"
            if split == "time"
            else f"a sample of {n_rows:,} of the {rows}"
        )
    how = _SPLITS[split].format(folds=scores.attrs["folds"], rows=rows)
    return f"Error in predicting '{y.name}', {how}."


def headline(scores: pd.DataFrame) -> str:
    """Set the model's error beside that of the last line's model, which learns nothing."""
    ours = scores.iloc[0]
    trivial = scores.iloc[-1]
    if is_of_classes(scores):
        return (
            f"On rows that it has not seen, the model is wrong {ours.error:.1%} of the time. "
            f"Always answering with the commonest class is wrong {trivial.error:.1%} of the time."
        )
    return (
        f"On rows that it has not seen, the model misses by {amount_in_words(ours.mae)} on "
        f"average. Always answering with the mean misses by {amount_in_words(trivial.mae)}."
    )


def errors(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each model's error, its interval and its other measures."""
    describe = _class_errors if is_of_classes(scores) else _amount_errors
    return pd.DataFrame([{"model": model} | describe(score) for model, score in scores.iterrows()])


def _class_errors(score: pd.Series) -> dict[str, str]:
    return {
        "error": f"{score.error:.1%}",
        "95% interval": f"{score.low:.1%} to {score.high:.1%}",
        "log loss": f"{score.log_loss:.3f}",
        "AUC": "" if pd.isna(score.auc) else f"{score.auc:.3f}",
    }


def _amount_errors(score: pd.Series) -> dict[str, str]:
    return {
        "RMSE": amount_in_words(score.rmse),
        "95% interval": f"{amount_in_words(score.low)} to {amount_in_words(score.high)}",
        "MAE": amount_in_words(score.mae),
    }


def recall(scores: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """Return each class's size, and its recall under each model."""
    lines = []
    for label, size in y.value_counts().sort_index().items():
        shares = scores.get(f"recall {label}", [None] * len(scores))
        texts = ["" if pd.isna(share) else f"{share:.1%}" for share in shares]
        lines.append((label, f"{size:,}", *texts))
    return pd.DataFrame(lines, columns=["class", "rows", *scores.index])
