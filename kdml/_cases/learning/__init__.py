"""How a case model's space and vote are fitted."""
