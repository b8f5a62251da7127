"""Nothing is approved, paid, dropped or stranded by mistake, whatever is done to a thread.

tests/oracle predicts each outcome exactly. That is not possible after a crash or a cancellation, so
these tests keep a ledger of what was shown, answered and done, and hold it to a few rules.

| file | job |
| --- | --- |
| programs.py | random graphs whose nodes ask and pay, and write all that they do in a diary |
| crashes.py | takes a store and a diary back to a moment within a call |
| caller.py | makes random calls on one thread, and then brings it to its end |
| ledger.py | the rules. It imports nothing of the product |
"""
