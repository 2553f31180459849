"""A deterministic simulation: one seed decides every operation, fault, step and clock reading."""

from neutron_lsn.agent.concurrency import silence_notices

silence_notices()
