-- Keeps the reason why partitions could not be committed, for `status`. A commit clears it.
--   input  {partitions, error}

local call, partitions = require 'call', require 'partitions'
local input, scope = call.input, call.scope

for _, number in ipairs(input.partitions) do
  local partition = number >= scope.first and number <= scope.last and partitions.read(number)
  if partition and partition.state ~= 'missing' and partition.state ~= 'foreign' then
    redis.call('HSET', partition.meta, 'error', input.error)
  end
end
