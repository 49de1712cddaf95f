-- The start of every script.
--   ARGV[1]  MessagePack {database, first, last, bases}: the partitions in reach, and the start of their keys
--   ARGV[2]  MessagePack: the script's own input

local scope = cmsgpack.unpack(ARGV[1])
local input = cmsgpack.unpack(ARGV[2])

local GROUP = 'mysql'

-- tostring and .. would round a stamp.
local function text(number)
  return string.format('%d', number)
end

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- unpack fails at 8,000 values. The chunk is even, so that scores stay with their members.
local CHUNK = 2000
local function in_chunks(values, call)
  for first = 1, #values, CHUNK do
    call(unpack(values, first, math.min(first + CHUNK - 1, #values)))
  end
end

local running_server
local function server()
  running_server = running_server or string.match(redis.call('INFO', 'replication'), 'master_replid:(%x+)')
  return running_server
end

local function state_of(state, its_server, database)
  if not state then return 'missing' end
  if database ~= scope.database then return 'foreign' end
  if its_server ~= server() then return 'restarted' end
  return state
end

local function is_in_reach(number)
  return number >= scope.first and number <= scope.last
end

local function read_partition(number)
  local base = scope.bases[number - scope.first + 1]
  local meta = base .. 'meta'
  local field = redis.call('HMGET', meta, 'state', 'server', 'database', 'generation', 'clock', 'last',
    'checkpoint', 'watermark', 'horizon', 'backlog', 'backlog_bytes', 'pinned_bytes', 'urgent')
  return {
    base = base, meta = meta, events = base .. 'events', pinned = base .. 'pinned',
    state = state_of(field[1], field[2], field[3]),
    generation_text = field[4], generation = tonumber(field[4]) or 0,
    clock = tonumber(field[5]) or 0, last = tonumber(field[6]) or 0, checkpoint = tonumber(field[7]) or 0,
    watermark = tonumber(field[8]) or 0, horizon = tonumber(field[9]) or 0,
    backlog = tonumber(field[10]) or 0, backlog_bytes = tonumber(field[11]) or 0,
    pinned_bytes = tonumber(field[12]) or 0, urgent = tonumber(field[13]) or 0,
  }
end

-- Ends the script. Scripts do not roll back, so this comes before any change that matters.
local function refuse_as_closed()
  error(redis.error_reply('CLOSED the partition waits for a recovery'))
end

-- What a load must bring back with its rows; see `is_current`.
local ticket = { generation = 0, watermark = 0 }

local opened = {}
local function open_partition(number)
  local partition = opened[number]
  if partition then return partition end
  partition = read_partition(number)
  if partition.state ~= 'open' then refuse_as_closed() end
  opened[number] = partition
  ticket.generation = partition.generation
  ticket.watermark = math.max(ticket.watermark, partition.watermark)
  return partition
end

-- Whether rows read after this ticket was seen may be used. If so, any change that the read missed is
-- at or above the horizon: it is still pinned in the cache, where it wins.
local function is_current(generation, watermark, partition)
  return generation == partition.generation and partition.horizon <= watermark
end
