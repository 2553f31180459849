"""What a guest is told, as the stock DHCP agent would tell it. Back ends only encode these."""
