"""From a network to the subnets and reservations that Kea should hold. No I/O."""
