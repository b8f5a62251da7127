-- Returns 1 if the version was the one expected, else 0. `fields` has names and values in turn,
-- each behind its length.
local now, ttl, expected, new_version, new_pending, new_slot, fields = unpack(ARGV)
-- include: check_schema
-- include: mailbox/box
if not box[1] or version ~= tonumber(expected) then return 0 end
for position in pending:gmatch('%d+') do call('HDEL', thread, 'e' .. position) end
local at = 1
while at <= #fields do
  local name, value
  name, value, at = struct.unpack('>I4c0I4c0', fields, at)
  call('HSET', thread, name, value)
end
version, pending, slot = tonumber(new_version), new_pending, new_slot
-- include: mailbox/save
-- include: mailbox/keep
return 1
