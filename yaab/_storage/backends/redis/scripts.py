"""The Lua that RedisSaver runs on the server.

KEYS[1] is a thread's hash and KEYS[2] its bucket's index; docs/redis.md lists what they hold.
A name (a head, a parent or a checksum) is 8 bytes. Offsets into frames follow csrc/layout.h.

Every script is safe to repeat. None is rolled back after an error, so each orders its writes to
leave the thread valid wherever it stops. A server that is out of memory refuses a script's first
write or none.
"""

from hashlib import sha1

_PRELUDE = r"""
local call, thread, index = redis.call, KEYS[1], KEYS[2]
local NO_NAME, FULL, BASE = '\0\0\0\0\0\0\0\0', 1, 4
"""

_THREAD_ID = "string.match(thread, '}thread:(.*)')"

# A write that changes nothing. A replica refuses it, so no verdict rests on a stale copy. A full
# server allows it, and then lets the script go on to free memory.
_ASSERT_PRIMARY = "call('HDEL', thread, '')"

# Returns 0 for a write that lost, else 1 or some entries of the index for the caller to check.
# `earlier` holds the frames before the last, each behind its length. `term` is "" without a TTL.
_APPEND = rf"""
local parent, head, status, term, row, frame, earlier = unpack(ARGV)
local old = call('HMGET', thread, 'head', 'count', 'status', 'term')
local count = old[2] and tonumber(old[2]:match('^%d+$') or '')
if not (old[1] and count) then
  if call('EXISTS', thread) == 1 then
    return redis.error_reply('DAMAGED thread: its head or its count of records is missing')
  end
  count = 0
end

if (old[1] or NO_NAME) ~= parent then
  if old[1] == head then return 1 end
  {_ASSERT_PRIMARY}
  -- If this write is stored already, it is among the records after its parent.
  for number = count, math.max(count - 1000, 1), -1 do
    local record = call('HGET', thread, number) or ''
    local name = record:byte(6) == BASE and record:sub(11, 18) or record:sub(-8)
    if name == head then return 1 end
    if name == parent then break end
  end
  return 0
end

local ttl = term ~= '' and term:match('%d+')
local relists, id = old[3] ~= status or old[4] ~= term
if relists then
  if not index then return redis.error_reply('TRYAGAIN the slot is being migrated') end
  id = {_THREAD_ID}
  local left = ttl and call('PTTL', index)
  call('ZADD', index, '0', '*\0' .. id, '0', status .. '\0' .. id)
  if not ttl then
    call('PERSIST', index)
  elseif left ~= -1 and left < 2 * ttl then
    call('PEXPIRE', index, string.format('%d', 2 * ttl))
  end
end

-- RecordReader beyond the count mean nothing until it moves.
local at, full = 1, nil
while earlier and at <= #earlier do
  local size = struct.unpack('>I4', earlier, at)
  count = count + 1
  call('HSET', thread, count, earlier:sub(at + 4, at + 3 + size))
  if earlier:byte(at + 9) == FULL then full = count end
  at = at + 4 + size
end
count = string.format('%d', count + 1)
if frame:byte(6) == FULL then full = count end
if relists then
  call('HSET', thread, 'head', head, 'count', count, 'row', row, count, frame,
       'status', status, 'term', term)
else
  call('HSET', thread, 'head', head, 'count', count, 'row', row, count, frame)
end
if full then call('HSET', thread, 'full', full) end
if ttl then call('PEXPIRE', thread, ttl) end
if not relists then return 1 end

if not ttl and old[1] and old[4] ~= '' then call('PERSIST', thread) end
if old[3] and old[3] ~= status then call('ZREM', index, old[3] .. '\0' .. id) end
-- Expired threads leave their entries behind. One new thread in 16 has 128 checked, which is four
-- for each one added. The head is a checksum, and so serves as the dice.
if ttl and not old[1] and head:byte(8) < 16 then
  local from = struct.unpack('>I4', head) % (call('ZCARD', index) + 127) - 127
  return call('ZRANGE', index, math.max(from, 0), from + 127)
end
return 1
"""

# Takes the number of the last frame wanted. Returns nil for an unknown thread, else its head, its
# row, the number of the oldest frame returned, and frames from the newest back. It stops at a gap,
# which the reader then finds.
#
# Given a second argument, it may return just the numbers of a long chain's last and first frames.
# `full` is only a hint for that: the reader checks what it finds there.
_READ = """
local found = call('HMGET', thread, 'head', 'row', 'count', 'full')
local count = found[3] and tonumber(found[3]:match('^%d+$') or '')
if not count then return call('EXISTS', thread) == 1 and {} end
local last = math.min(count, tonumber(ARGV[1]))
local full = ARGV[2] and found[4] and tonumber(found[4]:match('^[1-9]%d*$') or '')
if full and full <= last and call('HSTRLEN', thread, last) > 0
    and (last - full >= 32 or call('HSTRLEN', thread, full) >= 32768) then
  return {found[1], found[2], last, full}
end
found[3], found[4] = 0, nil
for number = last, 1, -1 do
  local frame = call('HGET', thread, number)
  if not frame then break end
  found[3], found[#found + 1] = number, frame
  if frame:byte(6) == FULL or frame:byte(6) == BASE then break end
end
return found
"""

_TRIM = f"""
local number, checksum, base = unpack(ARGV)
local frame = call('HGET', thread, number)
if not frame or frame:sub(-8) ~= checksum and frame ~= base then return 0 end
{_ASSERT_PRIMARY}
call('HSET', thread, number, base)
if (tonumber(call('HGET', thread, 'full')) or math.huge) < tonumber(number) then
  call('HSET', thread, 'full', number)
end
repeat number = number - 1 until call('HDEL', thread, number) == 0
return 1
"""

# Takes the expected head. It also removes a key of the wrong type, whose HMGET fails.
_ERASE = rf"""
local old = redis.pcall('HMGET', thread, 'head', 'status')
if ARGV[1] ~= NO_NAME and old[1] and old[1] ~= ARGV[1] then return 0 end
call('UNLINK', thread)
if index then
  local id = {_THREAD_ID}
  call('ZREM', index, '*\0' .. id, (old[2] or '*') .. '\0' .. id)
end
return 1
"""

# Takes an entry of the index, and removes it unless the thread bears it out.
_UNLIST = """
local label, status = ARGV[1]:match('^%Z*'), redis.pcall('HGET', thread, 'status')
if label == status or label == '*' and call('EXISTS', thread) == 1 then return 0 end
return call('ZREM', index, ARGV[1])
"""

# Upstream's keys are a prefix and any text, so one may spell a key of ours under a longer prefix,
# or a key of some other program.
_STEPS = """
local steps = redis.pcall('HKEYS', thread)
if steps.err and not steps.err:find('WRONGTYPE') then return steps end
for _, step in ipairs(steps) do
  if not step:find('^%-?%d+$') then steps = {} break end
end
"""

# Takes the highest step wanted. Returns nil, or a step and its blob.
_READ_UPSTREAM = f"""{_STEPS}
local last, best = tonumber(ARGV[1]), false
for _, step in ipairs(steps) do
  if tonumber(step) <= last and (not best or tonumber(step) > tonumber(best)) then best = step end
end
return best and {{best, call('HGET', thread, best)}}
"""

_ERASE_UPSTREAM = f"""{_STEPS}
if #steps > 0 then call('UNLINK', thread) end
return 1
"""


def _with_digest(body: str) -> tuple[bytes, bytes]:
    source = (_PRELUDE + body).encode()
    return sha1(source, usedforsecurity=False).hexdigest().encode(), source


#: In the order of ScriptName in csrc/redis/redis.h.
SCRIPTS = tuple(
    map(_with_digest, (_APPEND, _READ, _TRIM, _ERASE, _UNLIST, _READ_UPSTREAM, _ERASE_UPSTREAM))
)
