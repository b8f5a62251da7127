-- Runs the function `migrate`, which is defined before this, once for the bucket. Its one key is
-- the index. It leaves the entry ARGV[1] there, which makes older code refuse to write to the bucket.
local entry = ARGV[1]
if call('ZRANGEBYLEX', KEYS[1], '[' .. entry, '[' .. entry)[1] then return 0 end
migrate(KEYS[1])
return call('ZADD', KEYS[1], '0', entry)
