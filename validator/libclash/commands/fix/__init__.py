"""Findings -> Plan -> rewritten artifact, checked again before it gets its name."""
