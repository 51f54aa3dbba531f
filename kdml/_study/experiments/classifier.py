"""KDMLClassifier against forests, boosting and other classifiers. Notebook 16 reads the results."""

# Every third cross-validated table in alphabetical order. The design never saw these.
SET_ASIDE = ("contraceptive", "hayes_roth", "mushroom", "segment", "wine")
