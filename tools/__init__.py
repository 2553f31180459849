"""What developers run beside the product. None of it is installed."""

from pathlib import Path

CLONE = Path(__file__).resolve().parents[1]
