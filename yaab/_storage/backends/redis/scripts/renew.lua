-- Returns 1 if the owner holds the thread, else 0. `ttl` is 0 for none.
local owner, now, length, ttl = unpack(ARGV)
-- include: assert_primary
-- include: check_schema
local old = call('HMGET', thread, 'status', 'row')
local step, written, holder = (old[2] or ''):match('^(%S+) (%d+) %S+ (.*)')
if old[1] ~= 'running' or holder ~= owner then return 0 end
-- The lease counts from the last write, whose time stays as it is.
local lease = string.format('%d', math.max(now - written, 0) + length)
call('HSET', thread, 'row', step .. ' ' .. written .. ' ' .. lease .. ' ' .. owner)
-- While a migrating slot keeps the index apart, it is left to the next renewal.
if index then
  -- If the index was evicted, no worker would find the thread should its runner die.
  local left, id = call('PTTL', index), thread:match('}thread:(.*)')
  local added = call('ZADD', index, '0', '*\0' .. id, '0', 'running\0' .. id)
  if ttl ~= '0' then
    -- include: keep_index
  elseif added > 0 then
    call('PERSIST', index)
  end
end
if ttl ~= '0' then
  -- include: keep_thread
end
return 1
