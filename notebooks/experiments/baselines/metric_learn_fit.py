"""Fit one of metric-learn's estimators: ``python metric_learn_fit.py FOLDER``.

metric-learn needs an older scikit-learn, so this script runs in an environment of its own. The
folder holds the estimator's name and settings, and the arguments of `fit`. It gains the fitted L.
"""

import json
import sys
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    import metric_learn

    folder = Path(sys.argv[1])
    name, settings = json.loads((folder / "estimator.json").read_text(encoding="utf-8"))
    arguments = np.load(folder / "arguments.npz").values()
    model = getattr(metric_learn, name)(**settings).fit(*arguments)
    np.save(folder / "L.npy", model.components_)
