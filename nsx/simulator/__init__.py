"""A stand-in NSX controller. It shares no code with the client, so as not to share its bugs."""
