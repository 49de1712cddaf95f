-- Saves the nodes that a call changed, and pins them.

-- Rough costs in Redis, on the high side, for the estimate of memory that cannot be evicted.
local NODE_BYTES, MEMBER_BYTES = 300, 110

local function record(node, peer, score, stamp)
  node.changed = node.changed or {}
  node.changed[peer] = score
  node.count = node.count + (score > 0 and 1 or -1)
  node.stamp = math.max(node.stamp or 0, stamp)
end

-- Gives how many members have become unevictable, beside the changed ones.
local function save_changed_set(node)
  local set, members = set_of(node), members_of(node.changed)
  local size = redis.call('ZCARD', set)
  local newly_pinned = size > 0 and redis.call('PERSIST', set) == 1 and size or 0
  if size == 0 and node.is_whole and next(node.loaded) == nil then
    -- The first edge of a node, as in a viral wave: one call does it all.
    members[#members + 1] = '0'
    members[#members + 1] = COMPLETE
  elseif node.loaded then
    install_loaded_peers(node, size)
    local added = math.max(0, redis.call('ZCARD', set) - size)
    size, newly_pinned = size + added, newly_pinned + added
  end
  in_chunks(members, function(...) size = size + redis.call('ZADD', set, ...) end)
  if size > input.cap then trim(set, node.partition.horizon) end
  return newly_pinned
end

local function save_nodes()
  local counters = {}
  for _, node in ipairs(nodes) do
    if node.changed then
      local partition = node.partition
      partition.pinned_bytes = partition.pinned_bytes + save_changed_set(node) * MEMBER_BYTES
      counters[#counters + 1] = node.counter
      counters[#counters + 1] = text(node.count)
      local pins = partition.pins or {}
      pins[#pins + 1] = text(node.stamp)
      pins[#pins + 1] = node.pin
      partition.pins, partition.key_bytes = pins, (partition.key_bytes or 0) + #node.counter
    else
      save_unchanged(node)
    end
  end
  -- MSET also takes the TTLs away.
  in_chunks(counters, function(...) redis.call('MSET', ...) end)
  for _, partition in pairs(opened) do
    if partition.pins then
      local bytes_each = NODE_BYTES + 3 * partition.key_bytes / (#partition.pins / 2)
      in_chunks(partition.pins, function(...)
        -- GT, because a target is pinned with the stamps of several partitions' clocks.
        local added = redis.call('ZADD', partition.pinned, 'GT', ...)
        partition.pinned_bytes = partition.pinned_bytes + added * bytes_each
      end)
      partition.is_dirty = true
    end
  end
end
