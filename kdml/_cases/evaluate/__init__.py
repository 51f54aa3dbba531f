"""How well a case model predicts rows that it has not seen."""
