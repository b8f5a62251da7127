-- A migration that changes threads leaves `!<its number>` in the index of each bucket. NEWER is
-- that entry for the version after ours, as a bound of a range.
if index and call('ZRANGEBYLEX', index, NEWER, NEWER)[1] then
  return redis.error_reply('ERR a newer yaab has migrated this store; upgrade yaab')
end
