"""Benchmarks, each run as python -m autobid_sim.benchmarks.NAME."""
