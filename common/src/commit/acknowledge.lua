-- Acknowledges and trims entries that are in MySQL, and publishes the checkpoint.
--   input  {channel, batches = {{partition, generation, checkpoint, ids, keep_from (the least id that stays), rows}}}

local time, is_awaited = now(), false
for _, batch in ipairs(input.batches) do
  local partition = open_partition(batch.partition)
  if partition.generation ~= batch.generation then refuse_as_closed() end

  local before = redis.call('XLEN', partition.events)
  local lost = math.max(0, partition.backlog - before)
  in_chunks(batch.ids, function(...) redis.call('XACK', partition.events, GROUP, ...) end)
  local left = before - redis.call('XTRIM', partition.events, 'MINID', batch.keep_from)
  local totals = redis.call('HMGET', partition.meta, 'entries_committed', 'rows_written')
  redis.call('HSET', partition.meta,
    'checkpoint', text(math.max(partition.checkpoint, batch.checkpoint)),
    'clock', text(math.max(partition.clock, batch.checkpoint)),
    'backlog', text(left + lost),
    'backlog_bytes', text(partition.backlog_bytes * left / math.max(before, 1)),
    'entries_committed', text((tonumber(totals[1]) or 0) + before - left),
    'rows_written', text((tonumber(totals[2]) or 0) + batch.rows),
    'commit_lag_us', text(math.max(0, time - stamp_of(batch.ids[1]))),
    'committed_at', text(time))
  redis.call('HDEL', partition.meta, 'error')
  is_awaited = is_awaited or partition.urgent > partition.checkpoint
end
-- Only a hint: those who wait also look by themselves.
if is_awaited then redis.pcall('PUBLISH', input.channel, '') end
return cmsgpack.pack(true)
