-- Removes all that cannot be evicted of paused, empty partitions that are being replaced.
--   input  {token}
--   reply  whether there is more to do

local partitions = {}
for number = scope.first, scope.last do
  local partition = paused_partition(number)
  local pins = redis.call('ZPOPMIN', partition.pinned, 1000)
  for index = 1, #pins, 2 do
    redis.call('UNLINK', partition.base .. 'c:' .. pins[index], partition.base .. 's:' .. pins[index])
  end
  if #pins > 0 then return cmsgpack.pack(true) end
  partitions[#partitions + 1] = partition
end
for _, partition in ipairs(partitions) do
  redis.call('UNLINK', partition.meta, partition.events, partition.base .. 'consumers', partition.base .. 'ingests')
end
return cmsgpack.pack(false)
