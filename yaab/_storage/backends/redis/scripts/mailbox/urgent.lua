-- Returns 1 if the thread has an urgent entry. If not, as when it has expired, it is unlisted.
-- include: mailbox/box
if pending:find('!', 1, true) then return 1 end
call('ZREM', index, '^' .. id)
return 0
