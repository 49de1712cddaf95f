-- Publishes the watermark, moves the horizon after it, and releases nodes below the horizon.
--   input  {cap, ttl_ms, generation, watermark, delay_us, budget (nodes for this call)}
--   reply  whether the budget ran out

local time, budget = now(), input.budget

local function advance(partition)
  local watermark = math.max(partition.watermark, input.watermark)
  local next = redis.call('HMGET', partition.meta, 'next_horizon', 'next_horizon_at')
  -- abs, so that a clock that was set back does not stop releases.
  if math.abs(time - next[2]) >= input.delay_us then
    partition.horizon = tonumber(next[1])
    redis.call('HSET', partition.meta, 'horizon', next[1], 'next_horizon', text(watermark), 'next_horizon_at', text(time))
  end
  if watermark > partition.watermark then redis.call('HSET', partition.meta, 'watermark', text(watermark)) end
end

local function release(partition)
  local pins = redis.call('ZRANGE', partition.pinned, '-inf', '(' .. text(partition.horizon), 'BYSCORE', 'LIMIT', 0, budget)
  if #pins == 0 then return end
  local current, ttl_ms = partition.generation_text .. ':', text(input.ttl_ms)
  for _, pin in ipairs(pins) do
    local counter, set = partition.base .. 'c:' .. pin, partition.base .. 's:' .. pin
    if string.sub(pin, 1, #current) == current then
      if redis.call('ZCARD', set) > input.cap then trim(set, partition.horizon) end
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
  local partition = open_partition(number)
  if partition.generation ~= input.generation then refuse_as_closed() end
  advance(partition)
  if budget > 0 then release(partition) end
end
return cmsgpack.pack(budget == 0)
