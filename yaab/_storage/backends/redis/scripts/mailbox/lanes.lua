-- Its one key is an index. Returns the first slot of each queue whose name starts with ARGV[1].
local firsts, from, to = {}, '[' .. ARGV[1], '(' .. ARGV[1] .. '~'
while true do
  local entry = call('ZRANGEBYLEX', KEYS[1], from, to, 'LIMIT', '0', '1')[1]
  if not entry then return table.concat(firsts) end
  firsts[#firsts + 1] = entry:match('^%S* ')
  from = '(' .. entry:sub(1, 33) .. '~'
end
