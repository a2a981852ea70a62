"""Everything that meets a real control plane: the harness, scenarios, the demo and benchmarks."""
