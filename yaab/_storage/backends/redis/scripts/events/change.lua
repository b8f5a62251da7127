-- Gives a log the new `word`, or removes it if that is "". append.lua has the layout.
local log, word = unpack(ARGV)
-- include: assert_primary
-- include: check_schema
-- include: events/find
if not old_word or old_word == word then return 1 end
if word == '' then
  local number = 1
  while call('HDEL', thread, 'v' .. log .. ':' .. number) == 1 do number = number + 1 end
else
  call('ZADD', index, '0', word .. id)
end
logs = logs:sub(1, from - 1) .. word .. logs:sub(to + 1)
if logs == '' then call('HDEL', thread, 'logs') else call('HSET', thread, 'logs', logs) end
call('ZREM', index, old_word .. id)
return 1
