-- Returns 1 if the thread had the labels `expected`, and now has `labels`. Otherwise 0.
local expected, labels = unpack(ARGV)
-- include: assert_primary
-- include: check_schema
local old = call('HMGET', thread, 'status', 'row', 'labels', 'filed', 'micros')
if not old[1] or (old[3] or '') ~= expected then return 0 end
local id = thread:match('}thread:(.*)')
local filing = old[4] or string.format('%s %013d%s', old[1], old[2]:match(' (%d+)'), old[5] or '000')
-- include: labels/file
return 1
