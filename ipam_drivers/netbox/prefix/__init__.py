"""The prefix of a subnet, with its ranges, its container and its VRF."""
