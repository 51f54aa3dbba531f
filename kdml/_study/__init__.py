"""The study behind the notebooks: baselines, experiments and the grid that runs them."""
