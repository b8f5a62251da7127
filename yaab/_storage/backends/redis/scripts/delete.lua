-- Takes the expected head, and perhaps the expected labels. Returns 1 if the thread is gone, else 0.
-- It also removes a key of the wrong type, whose HMGET fails. mailbox/box.lua explains `pending` and
-- `slot`, and events/append.lua explains `logs`.
-- include: check_schema
local old = redis.pcall('HMGET', thread, 'head', 'status', 'pending', 'slot', 'logs', 'labels')
if ARGV[1] ~= NO_NAME and old[1] and (old[1] ~= ARGV[1] or (old[3] or ''):find('o')) then
  return 0
end
if ARGV[2] and old[1] and old[6] ~= ARGV[2] then return 0 end
local id, labels, filing = thread:match('}thread:(.*)'), old[6], false
if labels and index then
  -- include: labels/file
end
call('UNLINK', thread)
if index then
  call('ZREM', index, '*\0' .. id, (old[2] or '*') .. '\0' .. id, '^' .. id)
  if old[4] and old[4] ~= '' then call('ZREM', index, old[4] .. id) end
  for word in (old[5] or ''):gmatch('%S+ ') do call('ZREM', index, word .. id) end
end
return 1
