-- Reading a partition's stream.

local streams = { GROUP = 'mysql' }

function streams.oldest_id(partition)
  local entry = redis.call('XRANGE', partition.events, '-', '+', 'COUNT', 1)[1]
  return entry and entry[1]
end

function streams.stamp_of(id)
  local milliseconds, microseconds = string.match(id, '(%d+)-(%d+)')
  return math.min(milliseconds * 1000 + math.min(tonumber(microseconds), 999), 2 ^ 53)
end

-- Entries that were appended, and that something other than a consumer took out of the stream.
function streams.count_lost(partition)
  return math.max(0, partition.backlog - redis.call('XLEN', partition.events))
end

-- Gives {ids, payloads}. The payload of an entry that is not ours holds all its fields.
function streams.for_reply(entries)
  local ids, payloads = {}, {}
  for index, entry in ipairs(entries) do
    local fields = entry[2]
    ids[index] = entry[1]
    payloads[index] = fields[1] == 'e' and fields[2] or cmsgpack.pack(fields)
  end
  return { ids = ids, payloads = payloads }
end

return streams
