-- Acknowledges and trims entries that are in MySQL, and publishes the checkpoint.
--   input  {partition, generation, checkpoint, ids, keep_from (the least id that stays)}

local partition = open_partition(input.partition)
if partition.generation ~= input.generation then refuse_as_closed() end

local lost, before = count_lost(partition), redis.call('XLEN', partition.events)
in_chunks(input.ids, function(...) redis.call('XACK', partition.events, GROUP, ...) end)
local left = before - redis.call('XTRIM', partition.events, 'MINID', input.keep_from)
redis.call('HSET', partition.meta,
  'checkpoint', text(math.max(partition.checkpoint, input.checkpoint)),
  'clock', text(math.max(partition.clock, input.checkpoint)),
  'backlog', text(left + lost),
  'backlog_bytes', text(partition.backlog_bytes * left / math.max(before, 1)),
  'committed_at', text(now()))
redis.call('HDEL', partition.meta, 'error')
return cmsgpack.pack(true)
