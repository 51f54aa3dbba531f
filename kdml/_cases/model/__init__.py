"""The fitted state of a case model, and how it answers. The other folders build on this one."""
