"""Pluggable address management. A driver's author starts in contract.py."""
