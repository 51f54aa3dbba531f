"""The papers' methods as scikit-learn estimators, which check their input and call the solvers."""
