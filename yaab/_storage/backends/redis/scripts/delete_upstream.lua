-- include: upstream_steps
if #steps > 0 then call('UNLINK', thread) end
return 1
