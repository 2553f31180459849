"""Private servers, guests and clouds, for the tests, the sandbox and the benchmarks."""
