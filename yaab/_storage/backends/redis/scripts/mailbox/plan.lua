-- `expected` is "" for a nudge. `new_slot` has the time 0 unless `is_due` is "1". `remove` has
-- positions with spaces between them.
local now, ttl, expected, new_slot, is_due, remove = unpack(ARGV)
-- include: check_schema
-- include: mailbox/box
if not box[1] then
  -- include: assert_primary
  return 1
end
local removed = {}
for position in remove:gmatch('%d+') do removed[position] = '' end
if remove ~= '' then
  -- A full server allows this, and then lets the script go on.
  -- include: assert_primary
  pending = pending:gsub('(%d+)%S* ', removed)
end
if expected == '' then
  if is_due == '1' then
    version = version + 1
    if slot == '' or tonumber(new_slot:sub(34, 49)) < tonumber(slot:sub(34, 49)) then
      slot = new_slot
    end
  end
elseif tonumber(expected) == version then
  slot = is_due == '1' and new_slot or ''
else
  if slot == '' then slot = new_slot end
  slot = slot:sub(1, 33) .. '0000000000000000' .. slot:sub(50)
end
-- include: mailbox/save
for position in pairs(removed) do call('HDEL', thread, 'e' .. position) end
if slot ~= '' then
  -- include: mailbox/keep
end
return 1
