"""HTTP for back ends and IPAM drivers: urllib3, with limits on time and size."""
