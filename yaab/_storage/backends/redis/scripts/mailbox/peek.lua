-- Takes the last position that is not wanted.
local after = tonumber(ARGV[1])
-- include: mailbox/box
-- include: mailbox/entries
return mail
