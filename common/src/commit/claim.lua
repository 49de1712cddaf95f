-- Gives a consumer the next run of some partitions' entries. It must hold their locks in MySQL.
--   input  {consumer, runs = {{checkpoint = {partition, stamp, generation} as MySQL has it, from?, count}}}
--   from   the least id of a run that goes on; without it, the run starts at the oldest entry
--   reply  for each run, {ids, payloads}

local call, partitions, streams = require 'call', require 'partitions', require 'streams'
local input = call.input

local function last_pending_id(events, run)
  local cursor = run.from or '0-0'
  repeat
    local claimed = redis.pcall('XAUTOCLAIM', events, streams.GROUP, input.consumer, 0, cursor,
      'COUNT', run.count, 'JUSTID')
    if claimed.err then return nil end
    if #claimed[2] > 0 then return claimed[2][#claimed[2]] end
    cursor = claimed[1]
  until cursor == '0-0'
end

local function read_new(events, run)
  local reply = redis.pcall('XREADGROUP', 'GROUP', streams.GROUP, input.consumer,
    'COUNT', run.count, 'STREAMS', events, '>')
  return reply and not reply.err and reply[1][2] or {}
end

local function claim(events, run)
  local from, last_pending = run.from or '-', last_pending_id(events, run)
  if last_pending then return redis.call('XRANGE', events, from, last_pending, 'COUNT', run.count) end

  local entries, next_entry = read_new(events, run), redis.call('XRANGE', events, from, '+', 'COUNT', 1)[1]
  if not next_entry then return {} end
  if #entries > 0 and entries[1][1] == next_entry[1] then return entries end
  -- The group was destroyed, moved or acknowledged by hand. All that the stream holds is still due.
  if run.from then return {} end
  redis.call('XGROUP', 'DESTROY', events, streams.GROUP)
  redis.call('XGROUP', 'CREATE', events, streams.GROUP, '0')
  return read_new(events, run)
end

local claims = {}
for index, run in ipairs(input.runs) do
  local checkpoint = run.checkpoint
  local partition = partitions.open(checkpoint.partition)
  local mysql_went_back = checkpoint.stamp < partition.checkpoint
  if partition.generation ~= checkpoint.generation or mysql_went_back or streams.count_lost(partition) > 0 then
    partitions.refuse_as_closed()
  end
  claims[index] = streams.for_reply(claim(partition.events, run))
end
return claims
