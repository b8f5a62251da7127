"""Keeps threads in stores: chains of records, commits and leases."""
