-- Returns the names and the fields of up to ARGV[2] cells that are due by ARGV[1]. See swap.lua.
local found = {}
for _, entry in ipairs(call('ZRANGEBYLEX', KEYS[2], '-', '(' .. ARGV[1] .. '\255', 'LIMIT', 0, ARGV[2])) do
  local name = entry:sub(17)
  local field = call('HGET', KEYS[1], name)
  if field then found[#found + 1] = {name, field} end
end
return found
