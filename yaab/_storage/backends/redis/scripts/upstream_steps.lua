-- Upstream's keys are a prefix and any text, so one may spell a key of ours under a longer prefix,
-- or a key of some other program.
local steps = redis.pcall('HKEYS', thread)
if steps.err and not steps.err:find('WRONGTYPE') then return steps end
for _, step in ipairs(steps) do
  if not step:find('^%-?%d+$') then steps = {} break end
end
