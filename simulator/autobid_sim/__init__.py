"""A simulated marketplace, peer strategies, fault drills and benchmarks."""
