-- Records that an ingest is alive, with the limits that purges must stay below, or that it leaves.
--   input  {ingest, limits? = {max_backlog, max_pinned} (none when it leaves)}

local call, partitions = require 'call', require 'partitions'
local input, scope, text = call.input, call.scope, call.text

local time, alive = call.now(), partitions.base(scope.first) .. 'ingests'
redis.call('ZREMRANGEBYSCORE', alive, '-inf', text(time - partitions.SILENCE_US))
if not input.limits then
  redis.call('ZREM', alive, input.ingest)
else
  redis.call('ZADD', alive, text(time), input.ingest)
  local first = partitions.read(scope.first)
  if first.state == 'open' then
    redis.call('HSET', first.meta, 'max_backlog', text(input.limits.max_backlog),
      'max_pinned', text(input.limits.max_pinned))
  end
end
