-- Comes before every script and migration, after a line that sets NEWER for check_schema.lua.
--
-- KEYS[1] is a thread's hash and KEYS[2] its bucket's index; docs/redis.md lists what they hold.
-- A name (a head, a parent or a checksum) is 8 bytes. Offsets into frames follow csrc/layout.h.
--
-- Every script is safe to repeat. None is rolled back after an error, so each orders its writes to
-- leave the thread valid wherever it stops. A server that is out of memory refuses a script's first
-- write or none.
--
-- A line `-- include: <name>` stands for that file. A function would be made anew at every call.
local call, thread, index = redis.call, KEYS[1], KEYS[2]
local NO_NAME, FULL, BASE, FULL_PROGRESS = '\0\0\0\0\0\0\0\0', 1, 4, 6
