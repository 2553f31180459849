"""Real servers under churn and faults, judged by what guests get. See docs/developing.md."""
