-- A migration that changes threads leaves `!<its number>` in the index of each bucket.
if index and call('ZRANGEBYLEX', index, '[!' .. SCHEMA + 1, '[!' .. SCHEMA + 1)[1] then
  return redis.error_reply('ERR a newer yaab has migrated this store; upgrade yaab')
end
