-- The arguments of this call, and helpers that any script may need.
--   ARGV[1]   MessagePack {database, first, last, bases}: the partitions in scope, and the start of their keys
--   ARGV[2]   MessagePack: the script's own input

local call = { scope = cmsgpack.unpack(ARGV[1]), input = cmsgpack.unpack(ARGV[2]) }

-- Redis's MessagePack cannot read binary values, so those come as further arguments.
function call.attachments()
  return { unpack(ARGV, 3) }
end

-- tostring and .. would round a stamp.
function call.text(number)
  return string.format('%d', number)
end

function call.now()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- unpack fails at 8,000 values. The chunk is even, so that scores stay with their members.
local CHUNK = 2000
function call.in_chunks(values, take)
  for first = 1, #values, CHUNK do
    take(unpack(values, first, math.min(first + CHUNK - 1, #values)))
  end
end

return call
