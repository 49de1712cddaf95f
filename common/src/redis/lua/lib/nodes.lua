-- The nodes that one call works on. Each is read once, and written once at the end of the call.
-- What Redis holds always wins over loaded rows.

-- Room beyond the cap for pairs that were loaded one by one: two full lookups.
local ALLOWANCE = 2000

local nodes, nodes_by_name = {}, {}

local function node_for(partition_number, name)
  local node = nodes_by_name[name]
  if node then return node end
  local partition = open_partition(partition_number)
  local pin = partition.generation_text .. ':' .. name
  -- Every field from the start, because a table that grows is built again each time.
  node = {
    partition = partition, pin = pin, counter = false, set = false, count = false, count_was_loaded = false,
    loaded = false, is_whole = false, answered = false, changed = false, stamp = 0,
  }
  nodes_by_name[name] = node
  nodes[#nodes + 1] = node
  return node
end

local function set_of(node)
  node.set = node.set or node.partition.base .. 's:' .. node.pin
  return node.set
end

local counted, counter_keys = {}, {}

local function want_count(node)
  if not node.counter then
    node.counter = node.partition.base .. 'c:' .. node.pin
    counted[#counted + 1] = node
    counter_keys[#counter_keys + 1] = node.counter
  end
  return node
end

local function read_counts()
  local done = 0
  in_chunks(counter_keys, function(...)
    local counts = redis.call('MGET', ...)
    for index = 1, #counts do counted[done + index].count = counts[index] and tonumber(counts[index]) end
    done = done + #counts
  end)
end

-- A load is {generation, watermark, counts = {{partition, name, count}},
-- sets = {{partition, name, is_whole, {{score, peer}}}}}. Call this after `read_counts`.
local function take_loads(loads)
  for _, load in ipairs(loads) do
    for _, row in ipairs(load.counts) do
      local node = node_for(row[1], row[2])
      if node.counter and not node.count and is_current(load, node.partition) then
        node.count, node.count_was_loaded = row[3], true
      end
    end
    for _, rows in ipairs(load.sets) do
      local node = node_for(rows[1], rows[2])
      if is_current(load, node.partition) then
        node.is_whole = node.is_whole or rows[3]
        node.loaded = node.loaded or {}
        for _, row in ipairs(rows[4]) do node.loaded[row[2]] = row[1] end
      end
    end
  end
end

-- A pair's score from what ZMSCORE gave, or nil if nothing decides it.
local function decide(node, peer, stored_score, is_complete)
  if stored_score then return tonumber(stored_score) end
  return (node.loaded and node.loaded[peer]) or ((is_complete or node.is_whole) and ABSENT) or nil
end

local function members_of(scores_by_peer)
  local members = {}
  for peer, score in pairs(scores_by_peer) do
    members[#members + 1] = text(score)
    members[#members + 1] = peer
  end
  return members
end

local function install_loaded_peers(node, size)
  local set, members = set_of(node), members_of(node.loaded)
  if size + #members / 2 > input.cap + ALLOWANCE then
    redis.call('ZREMRANGEBYSCORE', set, ABSENT, ABSENT)
    trim(set, node.partition.horizon)
    -- Put back all that this call answered, so that the same question is warm next time.
    for peer, score in pairs(node.answered or {}) do node.loaded[peer] = score end
    members = members_of(node.loaded)
  end
  in_chunks(members, function(...) redis.call('ZADD', set, 'NX', ...) end)
  if node.is_whole then write_floor(set, 0) end
end

local function save_unchanged(node)
  if node.count_was_loaded then
    redis.call('SET', node.counter, text(node.count), 'PX', text(input.ttl_ms))
  elseif node.count then
    touch(node.counter)
  end
  if node.loaded then
    local set = set_of(node)
    local is_pinned = redis.call('PTTL', set) == -1
    install_loaded_peers(node, redis.call('ZCARD', set))
    if not is_pinned then redis.call('PEXPIRE', set, text(input.ttl_ms)) end
  elseif node.answered and next(node.answered) then
    touch(node.set)
  end
end
