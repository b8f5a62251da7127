-- Stores `version`, `pending` and `slot`, and brings the index into line. The index gains its
-- entries first and loses them last, since one too many is harmless.
local old_slot, was_urgent = box[5] or '', (box[4] or ''):find('!', 1, true)
local is_urgent = pending:find('!', 1, true)
if slot ~= '' then call('ZADD', index, '0', slot .. id) end
if is_urgent then call('ZADD', index, '0', '^' .. id) end
call('HSET', thread, 'version', string.format('%d', version), 'pending', pending, 'slot', slot)
if old_slot ~= slot and old_slot ~= '' then call('ZREM', index, old_slot .. id) end
if was_urgent and not is_urgent then call('ZREM', index, '^' .. id) end
