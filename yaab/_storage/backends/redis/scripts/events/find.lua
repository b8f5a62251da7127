-- Finds the word of `log`, if the thread has that log. append.lua has the layout.
local id, logs = thread:match('}thread:(.*)'), call('HGET', thread, 'logs') or ''
local from, to, old_word = logs:find('(%%' .. ('%d'):rep(17) .. log .. ' )')
