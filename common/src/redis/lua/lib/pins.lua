-- Changing nodes, saving them, and pinning them.

-- Rough costs in Redis, on the high side, for the estimate of memory that cannot be evicted.
local NODE_BYTES, MEMBER_BYTES = 250, 90

-- A pair's score, with the changes of this call; nil if nothing decides it.
local function score_of(node, peer)
  local score = node.answered and node.answered[peer]
  if not score then
    local stored = redis.call('ZMSCORE', set_of(node), peer, COMPLETE)
    score = decide(node, peer, stored[1], stored[2])
    if score then
      node.answered = node.answered or {}
      node.answered[peer] = score
    end
  end
  return score
end

-- One node's half of a change. The counter moves only if the state flips.
local function record(node, peer, score, score_before)
  node.changed = node.changed or {}
  node.changed[peer] = score
  if node.answered then node.answered[peer] = score end
  if (score > 0) ~= (score_before > 0) then node.count = node.count + (score > 0 and 1 or -1) end
  node.stamp = math.max(node.stamp, math.abs(score))
end

-- Gives by how many members the unevictable part of Redis has grown.
local function save_changed_set(node)
  local set, members = set_of(node), members_of(node.changed)
  local size = redis.call('ZCARD', set)
  local pinned_before = size > 0 and redis.call('PERSIST', set) == 0 and size or 0
  if size == 0 and node.is_whole and next(node.loaded) == nil then
    -- The first edge of a node, as in a viral wave: one call does it all.
    members[#members + 1] = '0'
    members[#members + 1] = COMPLETE
  elseif node.loaded then
    install_loaded_peers(node, size)
    size = redis.call('ZCARD', set)
  end
  in_chunks(members, function(...) size = size + redis.call('ZADD', set, ...) end)
  if size > input.cap then
    trim(set, node.partition.horizon)
    size = redis.call('ZCARD', set)
  end
  return size - pinned_before
end

local function save_nodes()
  local counters = {}
  for _, node in ipairs(nodes) do
    if node.changed then
      local partition = node.partition
      partition.pinned_bytes = math.max(0, partition.pinned_bytes + save_changed_set(node) * (MEMBER_BYTES + #node.pin))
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
