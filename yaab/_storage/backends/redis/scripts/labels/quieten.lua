-- Moves the thread to its quiet shelf, if its head is ARGV[1].
-- include: check_schema
local old = call('HMGET', thread, 'head', 'labels', 'filed')
local status, time = (old[3] or ''):match('^(%l+) (%d+)')
if old[1] ~= ARGV[1] or not (status == 'paused' or status == 'failed' or status == 'cancelled') then
  return 0
end
local id, labels, filing = thread:match('}thread:(.*)'), old[2], status .. '. ' .. time
-- include: labels/file
return 1
