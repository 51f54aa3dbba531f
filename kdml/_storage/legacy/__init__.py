"""The one folder that knows what earlier releases stored.

`upgrade_file` and `upgrade_pickle` turn the files and pickles of releases 1.0 and 1.1 into records
of format 2, and `finder` lets pickle import the modules that those name. `migrations` then brings
any older record up to today's format. ``tests/fixtures`` holds examples of all of them.
"""
