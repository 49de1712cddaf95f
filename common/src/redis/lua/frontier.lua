-- Finds the stamp below which every change is in MySQL.
--   reply  {generation, watermark}

local time, frontier = now(), math.huge
for number = 0, #scope.bases - 1 do
  local partition = open_partition(number)
  if count_lost(partition) > 0 then refuse_as_closed() end
  local oldest = oldest_id(partition)
  if oldest then
    frontier = math.min(frontier, stamp_of(oldest))
  else
    -- An idle partition promises that its next stamp is later than now, so it holds nobody back.
    local clock = math.max(partition.clock, time)
    redis.call('HSET', partition.meta, 'clock', text(clock))
    frontier = math.min(frontier, clock + 1)
  end
end
return cmsgpack.pack({ generation = ticket.generation, watermark = frontier })
