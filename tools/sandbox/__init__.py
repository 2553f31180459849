"""`./run sandbox`: a small real cloud to try neutron-lsn in. It is not installed.

`__main__`, `needs`, `places` and `supervisor` run before there is a virtual environment, so they
import only the standard library. The rest runs in the worker, and builds on tools/lab.
"""
