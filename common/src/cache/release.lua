-- Publishes the watermark, moves the horizon after it, and releases nodes below the horizon.
--   input  {cache, to_publish, delay_us, budget (nodes for this call)}
--   reply  whether the budget ran out

local call, partitions, sets = require 'call', require 'partitions', require 'sets'
local input, scope, text = call.input, call.scope, call.text

local time, budget = call.now(), input.budget

local function advance(partition)
  local watermark = math.max(partition.watermark, input.to_publish.watermark)
  local planned = redis.call('HMGET', partition.meta, 'next_horizon', 'next_horizon_at')
  -- abs, so that a clock that was set back does not stop releases.
  if math.abs(time - planned[2]) >= input.delay_us then
    partition.horizon = tonumber(planned[1])
    redis.call('HSET', partition.meta, 'horizon', planned[1], 'next_horizon', text(watermark), 'next_horizon_at', text(time))
  end
  if watermark > partition.watermark then redis.call('HSET', partition.meta, 'watermark', text(watermark)) end
end

local function release(partition)
  local pins = redis.call('ZRANGE', partition.pinned, '-inf', '(' .. text(partition.horizon), 'BYSCORE', 'LIMIT', 0, budget)
  if #pins == 0 then return end
  local current, ttl_ms = partitions.pin(partition, ''), text(sets.TTL_MS)
  for _, pin in ipairs(pins) do
    local counter, set = partitions.counter_key(partition, pin), partitions.set_key(partition, pin)
    if string.sub(pin, 1, #current) == current then
      if redis.call('ZCARD', set) > sets.CAP then sets.trim(set, partition.horizon) end
      redis.call('PEXPIRE', counter, ttl_ms)
      redis.call('PEXPIRE', set, ttl_ms)
    else
      redis.call('UNLINK', counter, set)
    end
  end
  local share_left = 1 - #pins / redis.call('ZCARD', partition.pinned)
  redis.call('ZREMRANGEBYRANK', partition.pinned, 0, #pins - 1)
  redis.call('HSET', partition.meta, 'pinned_bytes', text(partition.pinned_bytes * share_left))
  budget = budget - #pins
end

for number = scope.first, scope.last do
  local partition = partitions.open(number)
  if partition.generation ~= input.to_publish.generation then partitions.refuse_as_closed() end
  advance(partition)
  if budget > 0 then release(partition) end
end
return budget == 0
