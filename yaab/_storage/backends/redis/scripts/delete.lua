-- Takes the expected head, and returns 1 if the thread is gone, else 0. It also removes a key of
-- the wrong type, whose HMGET fails. mailbox/box.lua explains `pending` and `slot`, and
-- events/append.lua explains `logs`.
-- include: check_schema
local old = redis.pcall('HMGET', thread, 'head', 'status', 'pending', 'slot', 'logs')
if ARGV[1] ~= NO_NAME and old[1] and (old[1] ~= ARGV[1] or (old[3] or ''):find('o')) then
  return 0
end
call('UNLINK', thread)
if index then
  local id = thread:match('}thread:(.*)')
  call('ZREM', index, '*\0' .. id, (old[2] or '*') .. '\0' .. id, '^' .. id)
  if old[4] and old[4] ~= '' then call('ZREM', index, old[4] .. id) end
  for word in (old[5] or ''):gmatch('%S+ ') do call('ZREM', index, word .. id) end
end
return 1
