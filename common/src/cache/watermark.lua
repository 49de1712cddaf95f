-- Finds the stamp below which every change is in MySQL.
--   input  the latest stamp of any partition, which is ahead of now after a clock was set back
--   reply  {generation, watermark}

local time, frontier = now(), math.huge
for number = scope.first, scope.last do
  local partition = open_partition(number)
  if count_lost(partition) > 0 then refuse_as_closed() end
  local oldest = oldest_id(partition)
  if oldest then
    frontier = math.min(frontier, stamp_of(oldest))
  else
    -- An idle partition promises that its next stamp is later than now, so it holds nobody back.
    local clock = math.max(partition.clock, time, input)
    redis.call('HSET', partition.meta, 'clock', text(clock))
    frontier = math.min(frontier, clock + 1)
  end
end
return cmsgpack.pack({ generation = ticket.generation, watermark = frontier })
