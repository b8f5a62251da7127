-- Opens a thread's mailbox, for the scripts beside this one. docs/redis.md lists the fields.
--
-- A slot is "@", the queue in 32 hexadecimal digits, the due time in 16 decimal ones, the lane in
-- hexadecimal, and a space. With the thread's id behind it, it is an entry of the index.
-- `pending` has a word for each entry: its position, then "m" for a message or "o" for any other
-- kind, then "!" if it is urgent.
local id = thread:match('}thread:(.*)')
local box = call('HMGET', thread, 'head', 'version', 'position', 'pending', 'slot', 'status', 'row')
local version, pending, slot = tonumber(box[2] or 0), box[4] or '', box[5] or ''
