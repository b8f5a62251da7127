-- Returns 1 if the thread has this word (see append.lua). If not, as when the thread has expired,
-- it removes the entry from the index and returns 0.
if (call('HGET', thread, 'logs') or ''):find(ARGV[1], 1, true) then return 1 end
call('ZREM', index, ARGV[1] .. thread:match('}thread:(.*)'))
return 0
