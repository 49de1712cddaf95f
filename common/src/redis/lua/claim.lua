-- Gives a consumer the oldest run of a partition's entries. It must hold the partition's lock in MySQL.
--   input  {partition, generation, checkpoint (both MySQL's), consumer, count}
--   reply  {id, payload, id, payload, …}

local partition = open_partition(input.partition)
local events = partition.events
local mysql_went_back = input.checkpoint < partition.checkpoint
if partition.generation ~= input.generation or mysql_went_back or count_lost(partition) > 0 then
  refuse_as_closed()
end

local function last_pending_id()
  local cursor = '0-0'
  repeat
    local claimed = redis.pcall('XAUTOCLAIM', events, GROUP, input.consumer, 0, cursor, 'COUNT', input.count, 'JUSTID')
    if claimed.err then return nil end
    if #claimed[2] > 0 then return claimed[2][#claimed[2]] end
    cursor = claimed[1]
  until cursor == '0-0'
end

local function read_new()
  local reply = redis.pcall('XREADGROUP', 'GROUP', GROUP, input.consumer, 'COUNT', input.count, 'STREAMS', events, '>')
  return reply and not reply.err and reply[1][2] or {}
end

local last_pending = last_pending_id()
if last_pending then
  return flatten(redis.call('XRANGE', events, '-', last_pending, 'COUNT', input.count))
end

local entries, oldest = read_new(), oldest_id(partition)
if oldest and (#entries == 0 or entries[1][1] ~= oldest) then
  -- The group was destroyed, moved or acknowledged by hand. All that the stream holds is still due.
  redis.call('XGROUP', 'DESTROY', events, GROUP)
  redis.call('XGROUP', 'CREATE', events, GROUP, '0')
  entries = read_new()
end
return flatten(entries)
