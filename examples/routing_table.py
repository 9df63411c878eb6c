"""Longest-prefix matching, as a router does it: in a memory whose keys have don't-care bits."""

from ipaddress import ip_network

import numpy as np

from hebbkit import CAM

ROUTES = {
    "0.0.0.0/0": "upstream",
    "198.51.100.0/24": "campus",
    "198.51.100.128/25": "library",
    "198.51.100.200/32": "printer",
}


def bits(address):
    network = ip_network(address)
    known = np.unpackbits(np.frombuffer(network.network_address.packed, np.uint8))
    return np.where(np.arange(32) < network.prefixlen, known, np.nan)


table = CAM().fit([bits(prefix) for prefix in ROUTES], list(ROUTES.values()))
for address in ("198.51.100.7", "198.51.100.130", "198.51.100.200", "203.0.113.9"):
    print(f"{address} goes to {table.lookup(bits(address))}")
