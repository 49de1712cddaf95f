-- Reading a partition's stream.

local function oldest_id(partition)
  local entry = redis.call('XRANGE', partition.events, '-', '+', 'COUNT', 1)[1]
  return entry and entry[1]
end

local function stamp_of(id)
  local milliseconds, microseconds = string.match(id, '(%d+)-(%d+)')
  return math.min(milliseconds * 1000 + math.min(tonumber(microseconds), 999), 2 ^ 53)
end

-- Entries that were appended, and that something else than a consumer took out of the stream.
local function count_lost(partition)
  return math.max(0, partition.backlog - redis.call('XLEN', partition.events))
end

-- Gives {id, payload, id, payload, …}. An entry that is not ours keeps all its fields.
local function flatten(entries)
  local flat = {}
  for index, entry in ipairs(entries) do
    local fields = entry[2]
    flat[2 * index - 1] = entry[1]
    flat[2 * index] = fields[1] == 'e' and fields[2] or cmsgpack.pack(fields)
  end
  return flat
end
