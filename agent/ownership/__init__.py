"""Who may write to a network. Start with decision.py."""
