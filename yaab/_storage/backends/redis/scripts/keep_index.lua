-- Makes the index outlive a thread that is about to get `ttl`. `left` is the index's PTTL.
if left ~= -1 and left < 2 * ttl then call('PEXPIRE', index, string.format('%d', 2 * ttl)) end
