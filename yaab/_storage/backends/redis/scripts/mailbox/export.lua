-- Returns the last position, `pending`, the slot, the mail, and each key followed by its position.
local after = 0
-- include: mailbox/box
-- include: mailbox/entries
local keys = {}
for _, field in ipairs(box[3] and call('HKEYS', thread) or {}) do
  if field:sub(1, 1) == 'k' then
    keys[#keys + 1] = field:sub(2)
    keys[#keys + 1] = tonumber(call('HGET', thread, field))
  end
end
return {tonumber(box[3] or 0), pending, slot, mail, keys}
