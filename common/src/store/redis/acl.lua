-- Finds the commands that the user may not run.
--   input  commands, each with the arguments that follow its key
--   reply  the names of those that are denied

local call, partitions = require 'call', require 'partitions'

local key, denied = partitions.base(call.scope.first) .. 'never', {}
for _, command in ipairs(call.input) do
  if not redis.acl_check_cmd(command[1], key, unpack(command, 2)) then denied[#denied + 1] = command[1] end
end
return denied
