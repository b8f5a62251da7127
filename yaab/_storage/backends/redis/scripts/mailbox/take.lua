-- Takes an entry of the index that was due. Returns the thread's mail, or 0 if it is not to be had,
-- or the size of its entries if that is over `room`, which may be "" for no limit.
local entry, now, held_until, busy_until, room = unpack(ARGV)
-- include: assert_primary
-- include: check_schema
-- include: mailbox/box
if slot .. id ~= entry then
  call('ZREM', index, entry)
  return 0
end
local written, lease = (box[7] or ''):match('^%S+ (%d+) (%d+) ')
if box[6] == 'running' and lease and lease - math.max(now - written, 0) > 0 then
  slot = slot:sub(1, 33) .. busy_until .. slot:sub(50)
  -- include: mailbox/save
  return 0
end
local after = 0
version = version + 1
-- include: mailbox/entries
if room ~= '' and size > tonumber(room) then return size end
slot = slot:sub(1, 33) .. held_until .. slot:sub(50)
-- include: mailbox/save
return mail
