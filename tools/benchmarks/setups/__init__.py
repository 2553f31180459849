"""The clouds, agents and stand-ins that the benchmarks measure."""
