-- The nodes that one call works on. Each is read once, and written once at the end of the call.
-- What Redis holds always wins over loaded rows.

-- Room beyond the cap for pairs that were loaded one by one: two full lookups.
local ALLOWANCE = 2000

local nodes, nodes_by_name = {}, {}
-- By node, what loads have brought: that its count is theirs, scores by peer, and that those are all.
local has_loaded_count, loaded_peers, is_whole = {}, {}, {}

local function node_for(partition_number, name)
  local node = nodes_by_name[name]
  if node then return node end
  local partition = open_partition(partition_number)
  local pin = partition.generation_text .. ':' .. name
  -- Few fields, and all from the start, because a table that grows is built again each time.
  node = { partition = partition, pin = pin, counter = false, set = false, count = false, changed = false, answered = false, stamp = 0 }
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

-- `input.loads` has two flat lists, whose items start with partition, name, generation and watermark.
-- In `counts` the count follows. In `sets`: is_whole, how many peers, and each one's score and id.
-- Call this after `read_counts`.
local function take_loads()
  local counts, sets = input.loads.counts, input.loads.sets
  for at = 1, #counts, 5 do
    local node = node_for(counts[at], counts[at + 1])
    if node.counter and not node.count and is_current(counts[at + 2], counts[at + 3], node.partition) then
      node.count, has_loaded_count[node] = counts[at + 4], true
    end
  end
  local at = 1
  while sets[at] do
    local node, after = node_for(sets[at], sets[at + 1]), at + 6 + 2 * sets[at + 5]
    if is_current(sets[at + 2], sets[at + 3], node.partition) then
      local scores = loaded_peers[node] or {}
      for row = at + 6, after - 1, 2 do scores[sets[row + 1]] = sets[row] end
      loaded_peers[node], is_whole[node] = scores, is_whole[node] or sets[at + 4]
    end
    at = after
  end
end

-- A pair's score from what ZMSCORE gave, or nil if nothing decides it.
local function decide(node, peer, stored_score, is_complete)
  if stored_score then return tonumber(stored_score) end
  local loaded = loaded_peers[node]
  return (loaded and loaded[peer]) or ((is_complete or is_whole[node]) and ABSENT) or nil
end

local function members_of(scores_by_peer)
  local members, size = { false, false }, 0
  for peer, score in pairs(scores_by_peer) do
    members[size + 1], members[size + 2], size = score, peer, size + 2
  end
  if size == 0 then return {} end
  return members
end

local function install_loaded_peers(node, size)
  local set, loaded = set_of(node), loaded_peers[node]
  local members = members_of(loaded)
  if size + #members / 2 > input.cap + ALLOWANCE then
    redis.call('ZREMRANGEBYSCORE', set, ABSENT, ABSENT)
    trim(set, node.partition.horizon)
    -- Put back all that this call answered, so that the same question is warm next time.
    for peer, score in pairs(node.answered or {}) do loaded[peer] = score end
    members = members_of(loaded)
  end
  in_chunks(members, function(...) redis.call('ZADD', set, 'NX', ...) end)
  if is_whole[node] then write_floor(set, 0) end
end

local function save_unchanged(node)
  if has_loaded_count[node] then
    redis.call('SET', node.counter, text(node.count), 'PX', text(input.ttl_ms))
  elseif node.count then
    touch(node.counter)
  end
  if loaded_peers[node] then
    local set = set_of(node)
    local is_pinned = redis.call('PTTL', set) == -1
    install_loaded_peers(node, redis.call('ZCARD', set))
    if not is_pinned then redis.call('PEXPIRE', set, text(input.ttl_ms)) end
  elseif node.set then
    touch(node.set)
  end
end
