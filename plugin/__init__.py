"""What neutron-server loads. No other code imports neutron, and none here imports eventlet."""
