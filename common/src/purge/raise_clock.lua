-- Makes every later stamp greater than the one given.
--   input  a stamp

local call, partitions = require 'call', require 'partitions'
local input, scope, text = call.input, call.scope, call.text

for number = scope.first, scope.last do
  local partition = partitions.open(number)
  redis.call('HSET', partition.meta, 'clock', text(math.max(partition.clock, input)))
end
