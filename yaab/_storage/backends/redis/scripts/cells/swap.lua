-- Its keys are a family's hash and its index. A field is named after its cell, and has the version
-- in 16 hexadecimal digits, the due time in 16 decimal ones, and the body. An entry of the index is
-- that time and the name. '' stands for no cell. Returns the field as it is afterwards.
local cells, dues, name, expected, new = KEYS[1], KEYS[2], unpack(ARGV)
local old = call('HGET', cells, name) or ''
if old:sub(1, 16) ~= expected then
  -- include: assert_primary
  return old
end
local was_due, is_due = old:sub(17, 32), new:sub(17, 32)
if new == '' then
  call('HDEL', cells, name)
else
  call('ZADD', dues, 0, is_due .. name)
  call('HSET', cells, name, new)
end
if was_due ~= is_due then call('ZREM', dues, was_due .. name) end
return new
