"""Stores the events of a worker's runs, and gives them to followers in any process.

A run's events are numbered from 1, and go to a log in the event store, many to a chunk. Only the
thread's runner can add a chunk. But no chunk shares a transaction with a record of the thread, so
two rules keep the log and the thread in step wherever a worker dies:

1. A record that ends a step also holds, as its outbox, every event that the log may still lack.
2. A task's update enters the log only once the thread has stored the task's result.

So the log and the newest outbox together have each event, under one number. A follower reads both.
The next runner moves the outbox into the log, and reports the siblings that had finished unheard.
A short run that emits nothing is over before it has a log, so it costs no operation of its own.

"interrupt" and "result" events are not stored. The follower makes them from the snapshot.
"""
