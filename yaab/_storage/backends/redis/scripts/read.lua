-- Takes the number of the last frame wanted, or -1 for the oldest. Returns nil for an unknown thread,
-- else its head, its row, the number of the oldest frame returned, and frames from the newest back.
-- It stops at a gap, which the reader then finds.
--
-- Given a second argument, it may return just the numbers of a long chain's last and first frames.
-- `full` is only a hint for that: the reader checks what it finds there.
-- A third names a frame that the reader has. If only a few deltas follow it, it returns just those.
local found = call('HMGET', thread, 'head', 'row', 'count', 'full')
local count = found[3] and tonumber(found[3]:match('^%d+$') or '')
if not count then return call('EXISTS', thread) == 1 and {} end
local last = math.min(count, tonumber(ARGV[1]))
if last == -1 then
  local absent = 0
  last = call('HEXISTS', thread, 1) == 1 and 1 or count
  while last - absent > 1 do
    local middle = math.floor((absent + last) / 2)
    if call('HEXISTS', thread, middle) == 1 then last = middle else absent = middle end
  end
end
local known = ARGV[3]
if known then
  local newer = {found[1], found[2], 0}
  if found[1] == known then return newer end
  for number = last, math.max(last - 31, tonumber(found[4] or '') or 0) + 1, -1 do
    local frame = call('HGET', thread, number) or ''
    local kind = frame:byte(6)
    if not kind or kind == FULL or kind == BASE or kind == FULL_PROGRESS then break end
    newer[3], newer[#newer + 1] = number, frame
    if frame:sub(11, 18) == known then return newer end
  end
end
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
  local kind = frame:byte(6)
  if kind == FULL or kind == BASE or kind == FULL_PROGRESS then break end
end
return found
