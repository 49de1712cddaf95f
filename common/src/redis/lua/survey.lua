-- Describes every partition, whatever its state.
--   input  {consumer_timeout_us}
--   reply  {now, partitions}

local time, partitions = now(), {}
for number = 0, #scope.bases - 1 do
  local partition = read_partition(number)
  local notes = redis.call('HMGET', partition.meta, 'cause', 'committed_at', 'error', 'consumer_seen_at')
  local oldest, pending = oldest_id(partition), redis.pcall('XPENDING', partition.events, GROUP)
  partitions[number + 1] = {
    partition = number, state = partition.state, generation = partition.generation,
    clock = partition.clock, last = partition.last, checkpoint = partition.checkpoint, urgent = partition.urgent,
    backlog = redis.call('XLEN', partition.events), lost = count_lost(partition), pending = pending[1] or 0,
    oldest = oldest and stamp_of(oldest), pinned = redis.call('ZCARD', partition.pinned),
    held_bytes = partition.backlog_bytes + partition.pinned_bytes,
    consumers = redis.call('ZCOUNT', partition.base .. 'consumers', text(time - input.consumer_timeout_us), '+inf'),
    cause = notes[1] or nil, committed_at = tonumber(notes[2]), error = notes[3] or nil,
    consumer_seen_at = tonumber(notes[4]),
  }
end
return cmsgpack.pack({ now = time, partitions = partitions })
