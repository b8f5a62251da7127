-- Returns 0 for a write that lost, else 1 or some entries of the index for the caller to check.
--
-- `term` is "" without a TTL. `options` is "?" if the lease must have lapsed and "!" if not, then
-- the microseconds of the row's time in 3 digits, and then "=" and the graph's name, which may be
-- empty, to replace the row's. `earlier` holds the frames before the last, each behind its length.
-- `given` are the labels of a new thread. The last three may be missing.
-- A third key is where upstream would keep the thread, which must then not be hidden by a new one.
local parent, head, status, term, row, frame, options, earlier, given = unpack(ARGV)
local old = call('HMGET', thread, 'head', 'count', 'status', 'term', 'labels')
local count = old[2] and tonumber(old[2]:match('^%d+$') or '')
if not (old[1] and count) then
  if call('EXISTS', thread) == 1 then
    return redis.error_reply('DAMAGED thread: its head or its count of records is missing')
  end
  count = 0
end

if (old[1] or NO_NAME) ~= parent then
  if old[1] == head then return 1 end
  -- include: assert_primary
  -- If this write is stored already, it is among the records after its parent.
  for number = count, math.max(count - 1000, 1), -1 do
    local record = call('HGET', thread, number) or ''
    local name = record:byte(6) == BASE and record:sub(11, 18) or record:sub(-8)
    if name == head then return 1 end
    if name == parent then break end
  end
  return 0
end

if KEYS[3] and not old[1] and call('EXISTS', KEYS[3]) == 1 then return 0 end

if options and old[1] and options:sub(1, 1) == '?' then
  local written, lease = (call('HGET', thread, 'row') or ''):match('^%S+ (%d+) (%d+) ')
  if lease and lease - math.max(row:match(' (%d+)') - written, 0) > 0 then
    -- include: assert_primary
    return 0
  end
end

local ttl = term ~= '' and term:match('%d+')
local id = thread:match('}thread:(.*)')
local entry = '[' .. status .. '\0' .. id
-- A server may evict the index and keep the thread.
local labels = old[5] or not old[1] and given ~= '' and given
local micros = options and options:sub(2, 4) or '000'
local relists = old[3] ~= status or old[4] ~= term or labels and status ~= 'running'
  or index and not call('ZRANGEBYLEX', index, entry, entry)[1]
if relists then
  if not index then return redis.error_reply('TRYAGAIN the slot is being migrated') end
  -- include: check_schema
  local left = ttl and call('PTTL', index)
  call('ZADD', index, '0', '*\0' .. id, '0', status .. '\0' .. id)
  if ttl then
    -- include: keep_index
  else
    call('PERSIST', index)
  end
end

-- Records beyond the count mean nothing until it moves.
local at, full = 1, nil
while earlier and at <= #earlier do
  local size = struct.unpack('>I4', earlier, at)
  count = count + 1
  call('HSET', thread, count, earlier:sub(at + 4, at + 3 + size))
  local kind = earlier:byte(at + 9)
  if kind == FULL or kind == FULL_PROGRESS then full = count end
  at = at + 4 + size
end
count = string.format('%d', count + 1)
local kind = frame:byte(6)
if kind == FULL or kind == FULL_PROGRESS then full = count end
if relists then
  call('HSET', thread, 'head', head, 'count', count, 'row', row, count, frame,
       'status', status, 'term', term, 'micros', micros)
  if labels then
    local filing = string.format('%s %013d%s', status, row:match(' (%d+)'), micros)
    -- include: labels/file
  end
else
  call('HSET', thread, 'head', head, 'count', count, 'row', row, count, frame)
end
if full then call('HSET', thread, 'full', full) end
if options and #options > 5 then
  call('HSET', thread, 'graph', options:sub(6))
elseif options and #options == 5 and old[1] then
  call('HDEL', thread, 'graph')
end
if ttl then
  local now = row:match(' (%d+)')
  -- include: keep_thread
end
if not relists then return 1 end

if not ttl and old[1] and old[4] ~= '' then call('PERSIST', thread) end
if old[3] and old[3] ~= status then call('ZREM', index, old[3] .. '\0' .. id) end
-- Expired threads leave their entries behind. One new thread in 16 has 128 checked, which is four
-- for each one added. A label adds as many again. The head is a checksum, and so serves as the dice.
if ttl and not old[1] and head:byte(8) < 16 + 16 * select(2, (labels or ''):gsub('%S+', '')) then
  local from = struct.unpack('>I4', head) % (call('ZCARD', index) + 127) - 127
  return call('ZRANGE', index, math.max(from, 0), from + 127)
end
return 1
