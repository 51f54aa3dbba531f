"""The scikit-learn estimators: validate, call the mathematics, store."""
