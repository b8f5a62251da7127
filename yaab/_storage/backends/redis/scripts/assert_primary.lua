-- A write that changes nothing. A replica refuses it, so no verdict rests on a stale copy. A full
-- server allows it, and then lets the script go on to free memory.
call('HDEL', thread, '')
