"""Compares the product with an independent interpreter of the documented semantics.

| file | job | imports yaab |
| --- | --- | --- |
| plans.py | random graphs as plain data | no |
| world.py | what their nodes and routers do, and a log of it | no |
| reducers.py, interpreter.py, attempts.py, edits.py | the oracle of a run | no |
| threads.py | the oracle of each call on a thread | no |
| scenarios.py | random calls on a thread, each with the outcome that the oracle expects | no |
| product.py | builds a plan with yaab, and makes the same calls | yes |

A new kind of call needs a method on `OracleThread` and on `ProductThread`, and a line in
`next_call`. Where the docs are silent the oracle raises `Unspecified`, and the scenario ends.

What a crash or a cancellation leaves depends on timing, so tests/safety covers those.
"""
