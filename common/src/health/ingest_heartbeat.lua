-- Records that an ingest is alive, with the limits that purges must stay below, or that it leaves.
--   input  {ingest, max_backlog, max_pinned, is_leaving, timeout_us}

local time, alive = now(), scope.bases[1] .. 'ingests'
redis.call('ZREMRANGEBYSCORE', alive, '-inf', text(time - input.timeout_us))
if input.is_leaving then
  redis.call('ZREM', alive, input.ingest)
else
  redis.call('ZADD', alive, text(time), input.ingest)
  local first = read_partition(scope.first)
  if first.state == 'open' then
    redis.call('HSET', first.meta, 'max_backlog', text(input.max_backlog), 'max_pinned', text(input.max_pinned))
  end
end
return cmsgpack.pack(true)
