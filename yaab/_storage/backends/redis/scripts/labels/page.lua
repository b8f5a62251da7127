-- Its one key is an index. Returns a list of entries for each of a label's shelves that is wanted.
--
-- `shelves` has a space on both sides of each. The bounds are what follows the shelf in an entry,
-- behind "[" or "(". In an order by time, all running threads come, and as entries by id.
local word, shelves, order, from, to, most = unpack(ARGV)
local stem, lists = '#' .. word .. ' ', {}
local rest = '[' .. stem
while true do
  local first = call('ZRANGEBYLEX', KEYS[1], rest, '(' .. stem .. '~', 'LIMIT', '0', '1')[1]
  if not first then return lists end
  local shelf = first:match('^%S+ (%S+)')
  local start = stem .. shelf .. ' '
  rest = '(' .. start .. '~'
  if not shelves:find(' ' .. shelf .. ' ', 1, true) then
  elseif shelf == 'running' and order ~= 'id' then
    lists[#lists + 1] = call('ZRANGEBYLEX', KEYS[1], '[' .. start .. '=', rest)
  else
    local near, far = from:sub(1, 1) .. start .. from:sub(2), to:sub(1, 1) .. start .. to:sub(2)
    lists[#lists + 1] = order == 'newest'
      and call('ZRANGE', KEYS[1], near, far, 'BYLEX', 'REV', 'LIMIT', '0', most)
      or call('ZRANGEBYLEX', KEYS[1], near, far, 'LIMIT', '0', most)
  end
end
