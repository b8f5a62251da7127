-- Takes the highest step wanted. Returns nil, or a step and its blob.
-- include: upstream_steps
local last, best = tonumber(ARGV[1]), false
for _, step in ipairs(steps) do
  if tonumber(step) <= last and (not best or tonumber(step) > tonumber(best)) then best = step end
end
return best and {best, call('HGET', thread, best)}
