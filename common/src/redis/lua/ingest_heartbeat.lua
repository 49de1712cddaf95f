-- Records that an ingest is alive, or that it leaves.
--   input  {ingest, is_leaving, timeout_us}

local time, alive = now(), scope.bases[1] .. 'ingests'
redis.call('ZREMRANGEBYSCORE', alive, '-inf', text(time - input.timeout_us))
if input.is_leaving then
  redis.call('ZREM', alive, input.ingest)
else
  redis.call('ZADD', alive, text(time), input.ingest)
end
return cmsgpack.pack(true)
