"""Encryption at rest. Only a saver that has keys imports this.

It lies between a saver's shared connection and its database. All that is above sees frames in
clear, and all that is below sees only ciphertext. docs/format.md has the bytes.
"""
