-- Takes an entry of the index, and removes it unless the thread bears it out.
-- include: check_schema
-- The mailbox looks after its own entries.
if ARGV[1]:find('^[@^]') then return 0 end
-- labels/file.lua has the layout of these.
local word, shelf, time = ARGV[1]:match('^#(%S+) (%S+) (%Z+)')
if word then
  local own = redis.pcall('HMGET', thread, 'labels', 'filed')
  local filing = time == '=' and (own[2] or ''):match(' .*') or ' ' .. time
  local has_label = (' ' .. (own[1] or '') .. ' '):find(' ' .. word .. ' ', 1, true)
  return has_label and own[2] == shelf .. filing and 0 or call('ZREM', index, ARGV[1])
end
local label, status = ARGV[1]:match('^%Z*'), redis.pcall('HGET', thread, 'status')
if label == status or label == '*' and call('EXISTS', thread) == 1 then return 0 end
return call('ZREM', index, ARGV[1])
