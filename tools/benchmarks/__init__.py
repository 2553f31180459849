"""Measurements beside stock Neutron. `./run bench` runs them."""
