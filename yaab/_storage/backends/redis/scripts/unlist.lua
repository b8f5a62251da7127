-- Takes an entry of the index, and removes it unless the thread bears it out.
-- include: check_schema
-- The mailbox looks after its own entries.
if ARGV[1]:find('^[@^]') then return 0 end
local label, status = ARGV[1]:match('^%Z*'), redis.pcall('HGET', thread, 'status')
if label == status or label == '*' and call('EXISTS', thread) == 1 then return 0 end
return call('ZREM', index, ARGV[1])
