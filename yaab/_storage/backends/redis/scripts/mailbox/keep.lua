-- A thread that has a TTL lasts that long beyond now and beyond its due time, and so does the index.
if ttl ~= '0' then
  local wanted = ttl + math.max((tonumber(slot:sub(34, 49)) or 0) - now, 0)
  local left = call('PTTL', thread)
  if left >= 0 and left < wanted then
    call('PEXPIRE', thread, string.format('%d', wanted))
    left = call('PTTL', index)
    if left >= 0 and left < wanted + ttl then
      call('PEXPIRE', index, string.format('%d', wanted + 2 * ttl))
    end
  end
end
