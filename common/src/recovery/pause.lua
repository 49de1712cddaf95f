-- Stops every partition from serving, and marks it with the token of one recovery.
--   input  {token, cause, only_below? (a generation: leave alone all but the open partitions below it)}

local call, partitions = require 'call', require 'partitions'
local input, scope = call.input, call.scope

for number = scope.first, scope.last do
  local partition = partitions.read(number)
  if partition.state == 'foreign' then partitions.refuse_as_closed() end
  if not input.only_below or (partition.state == 'open' and partition.generation < input.only_below) then
    redis.call('HSET', partition.meta, 'state', 'paused', 'token', input.token, 'cause', input.cause,
      'server', partitions.server(), 'database', partitions.database_field(partition.has_queue))
  end
end
