"""When to doubt an answer, a batch of rows or a stored case."""
