-- Returns 1 if the chunk is stored, and 0 if `owner` does not hold the thread.
--
-- A chunk is the field "v<log>:<number>" of the thread's hash. The field `logs` has a word for each
-- log: "%", its due time in 16 digits, "1" if its run is over or "0", the log's number, and a space.
-- With the thread's id behind it, that word is an entry of the index.
local log, number, body, owner, word = unpack(ARGV)
-- include: assert_primary
-- include: check_schema
local old = call('HMGET', thread, 'status', 'row')
if not old[1] then return 0 end
if owner ~= '' and (old[1] ~= 'running' or (old[2] or ''):match('^%S+ %d+ %S+ (.*)') ~= owner) then
  return 0
end
if number == '1' then
  -- include: events/find
  if not old_word then
    call('ZADD', index, '0', word .. id)
    call('HSET', thread, 'logs', logs .. word)
  end
end
call('HSET', thread, 'v' .. log .. ':' .. number, body)
return 1
