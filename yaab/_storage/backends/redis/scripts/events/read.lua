-- Returns the bodies of a log's chunks from `start` on. append.lua has the layout.
local log, start, most = unpack(ARGV)
local bodies = {}
for number = start, start + most - 1 do
  local body = call('HGET', thread, 'v' .. log .. ':' .. number)
  if not body then break end
  bodies[#bodies + 1] = body
end
return bodies
