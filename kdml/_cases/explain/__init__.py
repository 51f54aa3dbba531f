"""The reasons for an answer: the similar cases, and each column's part."""
