"""Our options, and reading them from the files that operators have."""
