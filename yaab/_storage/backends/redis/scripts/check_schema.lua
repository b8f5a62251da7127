-- A migration that changes threads leaves `!<its number>` in the index of each bucket. NEWER
-- starts the range of those after ours. The very next may be one that leaves none.
if index and call('ZRANGEBYLEX', index, NEWER, '[!9999')[1] then
  return redis.error_reply('ERR a newer yaab has migrated this store; upgrade yaab')
end
