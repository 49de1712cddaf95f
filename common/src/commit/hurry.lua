-- Asks consumers to commit all that waits now, whatever their flush interval.
--   input  the channel that wakes them

local call, partitions = require 'call', require 'partitions'
local input, scope, text = call.input, call.scope, call.text

for number = scope.first, scope.last do
  local partition = partitions.read(number)
  if partition.state == 'open' and partition.last > partition.urgent then
    redis.call('HSET', partition.meta, 'urgent', text(partition.last))
  end
end
redis.pcall('PUBLISH', input, '')
