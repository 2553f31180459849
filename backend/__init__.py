"""The contract between the agent and whatever runs its LSNs. Start with contract.py."""
