-- Gives a consumer the oldest run of some partitions' entries. It must hold their locks in MySQL.
--   input  {consumer, count, checkpoints = {{partition, stamp, generation}}, as MySQL has them}
--   reply  for each partition, {ids, payloads}

local call, partitions, streams = require 'call', require 'partitions', require 'streams'
local input = call.input

local function last_pending_id(events)
  local cursor = '0-0'
  repeat
    local claimed = redis.pcall('XAUTOCLAIM', events, streams.GROUP, input.consumer, 0, cursor,
      'COUNT', input.count, 'JUSTID')
    if claimed.err then return nil end
    if #claimed[2] > 0 then return claimed[2][#claimed[2]] end
    cursor = claimed[1]
  until cursor == '0-0'
end

local function read_new(events)
  local reply = redis.pcall('XREADGROUP', 'GROUP', streams.GROUP, input.consumer,
    'COUNT', input.count, 'STREAMS', events, '>')
  return reply and not reply.err and reply[1][2] or {}
end

local function claim(partition)
  local events = partition.events
  local last_pending = last_pending_id(events)
  if last_pending then return redis.call('XRANGE', events, '-', last_pending, 'COUNT', input.count) end

  local entries, oldest = read_new(events), streams.oldest_id(partition)
  if oldest and (#entries == 0 or entries[1][1] ~= oldest) then
    -- The group was destroyed, moved or acknowledged by hand. All that the stream holds is still due.
    redis.call('XGROUP', 'DESTROY', events, streams.GROUP)
    redis.call('XGROUP', 'CREATE', events, streams.GROUP, '0')
    entries = read_new(events)
  end
  return entries
end

local claims = {}
for index, checkpoint in ipairs(input.checkpoints) do
  local partition = partitions.open(checkpoint.partition)
  local mysql_went_back = checkpoint.stamp < partition.checkpoint
  if partition.generation ~= checkpoint.generation or mysql_went_back or streams.count_lost(partition) > 0 then
    partitions.refuse_as_closed()
  end
  claims[index] = streams.for_reply(claim(partition))
end
return claims
