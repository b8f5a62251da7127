"""Threads that release 0.5.0 left unfinished, and what it gave when it went on with them.

| file | job |
| --- | --- |
| graphs.py | the graphs |
| threads.py | each thread: its graph, and the calls that left it as it is |
| transcripts.py | takes a thread to its end, and writes down all that can be seen |
| record.py | made recorded.zip, with the released code |
"""
