-- Makes `mail`: the version, then the position and the content of each entry past `after`.
local mail, size = {version}, 0
for position in pending:gmatch('%d+') do
  local content = tonumber(position) > after and call('HGET', thread, 'e' .. position)
  if content then
    mail[#mail + 1] = tonumber(position)
    mail[#mail + 1] = content
    size = size + #content
  end
end
