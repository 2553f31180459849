"""How Kea spells options, classes, subnets and reservations. No I/O."""
