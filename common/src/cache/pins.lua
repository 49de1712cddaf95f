-- Changing nodes, saving them, and pinning them.

-- Rough costs in Redis, on the high side, for the estimate of memory that cannot be evicted.
local NODE_BYTES, MEMBER_BYTES = 250, 90
local TRIM_STEP = math.ceil(input.cap / 8)

-- A pair's score, with the changes of this call; nil if nothing decides it.
local function score_of(node, peer)
  local score = node.changed and node.changed[peer]
  if score then return score end
  local stored = redis.call('ZMSCORE', set_of(node), peer, COMPLETE)
  return decide(node, peer, stored[1], stored[2])
end

-- One node's half of a change. The counter moves only if the state flips.
local function record(node, peer, score, score_before)
  if node.changed then node.changed[peer] = score else node.changed = { [peer] = score } end
  if (score > 0) ~= (score_before > 0) then node.count = node.count + (score > 0 and 1 or -1) end
  if score < 0 then score = -score end
  if score > node.stamp then node.stamp = score end
end

-- Gives by how many members the unevictable part of Redis has grown.
local function save_changed_set(node)
  local set, scores = set_of(node), node.changed
  local size = redis.call('ZCARD', set)
  local pinned_before = size > 0 and redis.call('PERSIST', set) == 0 and size or 0
  if size == 0 and is_whole[node] then
    -- A cold node, as in a viral wave: one call does it all.
    for peer, score in pairs(loaded_peers[node]) do scores[peer] = scores[peer] or score end
    scores[COMPLETE] = 0
  elseif loaded_peers[node] then
    install_loaded_peers(node, size)
    size = redis.call('ZCARD', set)
  end
  local members = members_of(scores)
  for first = 1, #members, CHUNK do
    size = size + redis.call('ZADD', set, unpack(members, first, math.min(first + CHUNK - 1, #members)))
  end
  -- Only each time that it has grown by a step, because little of a hot set is below the horizon.
  if size > input.cap and math.floor(size / TRIM_STEP) > math.floor(pinned_before / TRIM_STEP) then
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
      pins[#pins + 1] = node.stamp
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
