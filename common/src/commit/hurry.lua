-- Asks consumers to commit all that waits now, whatever their flush interval.
--   input  {wake_channel}

for number = scope.first, scope.last do
  local partition = read_partition(number)
  if partition.state == 'open' and partition.last > partition.urgent then
    redis.call('HSET', partition.meta, 'urgent', text(partition.last))
  end
end
redis.pcall('PUBLISH', input.wake_channel, '')
return cmsgpack.pack(true)
