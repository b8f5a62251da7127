-- Returns 1 if frame `number` is now `base`, with nothing before it, else 0.
local number, checksum, base = unpack(ARGV)
local frame = call('HGET', thread, number)
if not frame or frame:sub(-8) ~= checksum and frame ~= base then return 0 end
-- include: assert_primary
-- include: check_schema
call('HSET', thread, number, base)
if (tonumber(call('HGET', thread, 'full')) or math.huge) < tonumber(number) then
  call('HSET', thread, 'full', number)
end
repeat number = number - 1 until call('HDEL', thread, number) == 0
return 1
