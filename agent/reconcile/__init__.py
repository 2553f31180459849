"""One pass over one network. Start with reconciler.py."""
