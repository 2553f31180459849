"""Whoever dnsmasq serves, a back end must serve: a table of cases, judged by what arrives.

A row is ports, a client, a relay and a history. `run.transcripts` plays rows against a server:
`stock.Stock`, which is dnsmasq under Neutron's own driver, or `backend.BackendServer`.
`compare.differences` then names each field that differs. Nothing here knows a particular back end.
"""
