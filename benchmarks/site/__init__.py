"""A Django app that the benchmarks add to the server: the baselines, and a view that reads its threads' CPU time."""
