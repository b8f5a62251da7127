-- Replaces the last `size` bytes of a field that ends with `tail`. Without `new` it removes the
-- field. The names are a record's, before and after.
local field, tail, size, new, old_name, new_name = unpack(ARGV)
-- include: assert_primary
-- include: check_schema
if not new then return call('HDEL', thread, field) end
local old = call('HGET', thread, field)
if not old or old:sub(-8) ~= tail then return 0 end
if old_name and call('HGET', thread, 'head') == old_name then
  call('HSET', thread, field, new, 'head', new_name)
else
  call('HSET', thread, field, old:sub(1, #old - size) .. new)
end
return 1
