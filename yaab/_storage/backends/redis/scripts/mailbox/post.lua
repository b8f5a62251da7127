-- Returns the verdict, the position, and either the known key's index or what append.lua gave.
--
-- The first 9 arguments are append.lua's, and are empty if there is no record. `letters` follow the
-- position in `pending`, and are empty to look the keys up. The keys come last.
local now, ttl, most, letters, content, new_slot, first = unpack(ARGV, 10, 16)
-- include: check_schema
-- include: mailbox/box
local function refuse(...)
  -- include: assert_primary
  return {...}
end
for at = 17, box[3] and #ARGV or 0 do
  local position = call('HGET', thread, 'k' .. ARGV[at])
  if position then return refuse(1, tonumber(position), at - 17) end
end
if letters == '' then return refuse(2, 0) end
local last = tonumber(box[3] or 0)
local position = last > 0 and last + 1 or tonumber(first)
if position > tonumber(most) and #letters == 1
    and select(2, pending:gsub(' ', ' ')) >= tonumber(most) then
  return refuse(5, 0)
end
local appended = 1
if ARGV[1] ~= '' then
  if (box[1] or NO_NAME) ~= ARGV[1] then return refuse(3, 0) end
  appended = (function()
    -- include: append
  end)()
  if appended == 0 then return {3, 0} end
  if appended ~= 1 and appended.err then return appended end
elseif not box[1] then
  return refuse(4, 0)
end

local number = string.format('%d', position)
local fields = {'position', number, 'e' .. number, content}
for at = 17, #ARGV do
  fields[#fields + 1] = 'k' .. ARGV[at]
  fields[#fields + 1] = number
end
version, pending = version + position - last, pending .. number .. letters .. ' '
if new_slot ~= '' and (slot == '' or tonumber(new_slot:sub(34, 49)) < tonumber(slot:sub(34, 49))) then
  slot = new_slot
end
-- include: mailbox/save
call('HSET', thread, unpack(fields))
-- include: mailbox/keep
return {0, position, appended}
