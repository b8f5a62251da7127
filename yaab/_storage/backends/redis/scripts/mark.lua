-- Its one key holds the store's version. Returns 0 if that has reached ARGV[1] already, else 1.
-- include: assert_primary
if (tonumber(call('HGET', KEYS[1], 'version')) or 0) >= tonumber(ARGV[1]) then return 0 end
call('HSET', KEYS[1], 'version', ARGV[1])
return 1
