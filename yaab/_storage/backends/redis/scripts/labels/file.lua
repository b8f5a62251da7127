-- Files the thread `id` under each of `labels` as `filing`, which is its shelf, a space, and the
-- time of its last write in 16 digits. With `filing` false it only takes the thread off.
--
-- A label has two entries in the index. Both start with "#", its word, a space and the shelf. Then
-- comes " =" or a space and the time, and then NUL and the id. New entries come before old ones go.
local filed = call('HGET', thread, 'filed')
local shelf, old_shelf = filing and filing:match('%S+'), filed and filed:match('%S+')
for word in (filing and labels or ''):gmatch('%S+') do
  local stem = '#' .. word .. ' '
  call('ZADD', index, '0', stem .. shelf .. ' =\0' .. id, '0', stem .. filing .. '\0' .. id)
end
if filing then call('HSET', thread, 'labels', labels, 'filed', filing) end
for word in (filed and filed ~= filing and labels or ''):gmatch('%S+') do
  local stem = '#' .. word .. ' '
  call('ZREM', index, stem .. filed .. '\0' .. id)
  if old_shelf ~= shelf then call('ZREM', index, stem .. old_shelf .. ' =\0' .. id) end
end
