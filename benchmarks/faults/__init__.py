"""Servers and databases fail under concurrent clients, and then the log is audited."""
