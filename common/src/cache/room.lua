-- What a scope holds that cannot be evicted, against `input.limits`.

local call, partitions, parking = require 'call', require 'partitions', require 'parking'
local limits = call.input.limits

local room = {}
local entries, pinned, bytes = 0, 0, 0

function room.measure()
  for number = call.scope.first, call.scope.last do
    local partition = partitions.open(number)
    entries = entries + partition.backlog
    pinned = pinned + redis.call('ZCARD', partition.pinned)
    bytes = bytes + partition.backlog_bytes + partition.pinned_bytes
  end
end

function room.take_for_entry(its_bytes)
  entries, bytes = entries + 1, bytes + its_bytes
end

-- From 0 to 1, for what commits and releases will free.
function room.fullness_without_queue()
  return math.max(entries / limits.backlog, pinned / limits.pinned, bytes / limits.bytes)
end

function room.is_full()
  return entries + parking.size >= limits.backlog or pinned >= limits.pinned or bytes + parking.bytes >= limits.bytes
end

-- The queue may use half of each limit, which leaves room to apply it. Its last tenth is kept for single writes.
function room.is_full_for_item()
  local share = call.input.purpose == 'single' and 0.5 or 0.45
  return room.is_full() or parking.size >= share * limits.backlog or parking.bytes >= share * limits.bytes
end

return room
