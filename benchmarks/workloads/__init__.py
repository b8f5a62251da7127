"""The measured programs, each written once for all libraries.

To add one, write a function here and give it a row. If the libraries spell something in it
differently, give `Library` a method for that part.
"""
