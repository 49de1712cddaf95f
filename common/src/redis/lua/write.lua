-- Applies the events of several requests.
--   input    {cap, ttl_ms, wake_channel, limits = {backlog, pinned, bytes}, requests = {{is_urgent, loads, events}}}
--   event    {actor partition, actor node, actor, target partition, target node, target, linked}
--   ARGV[3…] each event's stream entry
--   reply    {ticket, for each request and event {outcome, score or what is unknown, actor count,
--            target count, the stamp that makes the state durable, the target's half}}

local UNCHANGED, CHANGED, MISS, FULL, FAILED = 0, 1, 2, 3, 4
local UNKNOWN_PAIR, UNKNOWN_ACTOR_COUNT, UNKNOWN_TARGET_COUNT = 1, 2, 4

local TARGET_DONE, NEEDS_MIRROR, NEEDS_MIRROR_AFTER_COMMITTED = 0, 1, 2

local ENTRY_BYTES = 30

local held = { backlog = 0, pinned = 0, bytes = 0 }
for number = scope.first, scope.last do
  local partition = open_partition(number)
  held.backlog = held.backlog + partition.backlog
  held.pinned = held.pinned + redis.call('ZCARD', partition.pinned)
  held.bytes = held.bytes + partition.backlog_bytes + partition.pinned_bytes
end
local limits, time = input.limits, now()

local function fullness()
  return math.max(held.backlog / limits.backlog, held.pinned / limits.pinned, held.bytes / limits.bytes)
end

local wakes_consumers = false
local function hurry(partition, stamp)
  if stamp > partition.checkpoint and stamp > partition.urgent then
    partition.urgent, partition.is_dirty, wakes_consumers = stamp, true, true
  end
end

-- The actor's half of a write: the entry, and the actor's node. Gives the new score.
local function append(actor, target_id, linked, entry)
  local partition = actor.partition
  local stamp = math.max(time, partition.clock + 1)
  local id = string.format('%d-%d', math.floor(stamp / 1000), stamp % 1000)
  if type(redis.pcall('XADD', partition.events, id, 'e', entry)) == 'table' then
    -- Something else wrote to the stream. Earlier events of this call must still be saved.
    redis.call('HSET', partition.meta, 'state', 'paused', 'cause', 'stream_altered')
    return nil
  end
  local bytes = #entry + ENTRY_BYTES
  partition.clock, partition.last = stamp, stamp
  partition.backlog, partition.backlog_bytes = partition.backlog + 1, partition.backlog_bytes + bytes
  held.backlog, held.bytes = held.backlog + 1, held.bytes + bytes + 2 * (NODE_BYTES + MEMBER_BYTES)
  local score = linked and stamp or -stamp
  record(actor, target_id, score, -score)
  return score
end

local function apply(event, entry, must_wait)
  local actor, target, linked = nodes_by_name[event[2]], nodes_by_name[event[5]], event[7]
  local score = score_of(actor, event[6])
  local is_already_so = score and (score > 0) == linked
  if not is_already_so and fullness() >= 1 then
    actor.partition.has_refused = true
    return { FULL, 0, 0, 0, 0, 0 }
  end
  local unknown = (score and 0 or UNKNOWN_PAIR) + (actor.count and 0 or UNKNOWN_ACTOR_COUNT)
    + (target and not target.count and UNKNOWN_TARGET_COUNT or 0)
  if unknown > 0 or must_wait then return { MISS, unknown, 0, 0, 0, 0 } end

  local target_half = target and TARGET_DONE or NEEDS_MIRROR
  if not is_already_so then
    if not target and math.abs(score) < actor.partition.watermark then target_half = NEEDS_MIRROR_AFTER_COMMITTED end
    score = append(actor, event[6], linked, entry)
    if not score then return { FAILED, 0, 0, 0, 0, 0 } end
    -- The target's half, unless it is in another slot of a cluster.
    if target then record(target, event[3], score, -score) end
  end
  -- A repeat is durable once the pair's last change is. A loaded row's time need not be an entry's.
  local durable_at = math.max(actor.partition.checkpoint, math.min(math.abs(score), actor.partition.last))
  return { is_already_so and UNCHANGED or CHANGED, score, actor.count, target and target.count or 0, durable_at, target_half }
end

for _, request in ipairs(input.requests) do
  for _, event in ipairs(request[3]) do
    want_count(node_for(event[1], event[2]))
    if is_in_reach(event[4]) then want_count(node_for(event[4], event[5])) end
  end
end
read_counts()
for _, request in ipairs(input.requests) do take_loads(request[2]) end

local replies, argument = {}, 2
for position, request in ipairs(input.requests) do
  local results, waiting_actors = {}, {}
  for index, event in ipairs(request[3]) do
    argument = argument + 1
    local result = apply(event, ARGV[argument], waiting_actors[event[3]])
    if result[1] > CHANGED then
      waiting_actors[event[3]] = true
    elseif request[1] then
      hurry(opened[event[1]], result[5])
    end
    results[index] = result
  end
  replies[position] = results
end

save_nodes()
local is_half_full = fullness() >= 0.5
for _, partition in pairs(opened) do
  -- A long flush interval must not be what fills the backlog.
  if is_half_full and partition.urgent <= partition.checkpoint then hurry(partition, partition.last) end
  if partition.has_refused then redis.call('HSET', partition.meta, 'refused_at', text(time)) end
  if partition.is_dirty then
    redis.call('HSET', partition.meta, 'clock', text(partition.clock), 'last', text(partition.last),
      'backlog', text(partition.backlog), 'backlog_bytes', text(partition.backlog_bytes),
      'pinned_bytes', text(partition.pinned_bytes), 'urgent', text(partition.urgent))
  end
end
-- Only a hint: consumers also find `urgent` by themselves.
if wakes_consumers then redis.pcall('PUBLISH', input.wake_channel, '') end
return cmsgpack.pack({ ticket, replies })
