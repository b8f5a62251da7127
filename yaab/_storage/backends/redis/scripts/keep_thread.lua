-- Gives the thread its `ttl`, which counts from its due time if that is after `now`.
local due = tonumber((call('HGET', thread, 'slot') or ''):sub(34, 49)) or 0
call('PEXPIRE', thread, string.format('%d', ttl + math.max(due - now, 0)))
