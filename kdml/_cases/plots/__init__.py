"""The plots of a fitted case model."""
