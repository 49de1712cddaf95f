-- Gives a recovery the next entries of a paused partition.
--   input  {partition, token, from (an id), count}
--   reply  {id, payload, id, payload, …}

local partition = paused_partition(input.partition)
return flatten(redis.call('XRANGE', partition.events, input.from, '+', 'COUNT', input.count))
