-- Applies the events of several requests.
--   input    {cap, ttl_ms, wake_channel, limits = {backlog, pinned, bytes}, cutoff?, loads, events}
--   cutoff   only for a purge, which leaves later links alone, and whose refusals are no fault
--   events   a flat list. For each: actor partition, actor node, actor, target partition, target node,
--            target, linked, the number of its request, is_urgent
--   ARGV[3…] each event's stream entry
--   reply    {ticket, a flat list. For each event: outcome, score or what is unknown, actor count,
--            target count, the stamp that makes the state durable, the target's half}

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
local limits, cutoff, time = input.limits, input.cutoff, now()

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

local events, STRIDE = input.events, 9

local function apply(at, entry, must_wait)
  local actor, target = nodes_by_name[events[at + 1]], nodes_by_name[events[at + 4]]
  local target_id, linked = events[at + 5], events[at + 6]
  local partition, score = actor.partition, score_of(actor, target_id)
  local is_already_so = score and ((score > 0) == linked or (cutoff and score > cutoff))
  if not is_already_so and fullness() >= 1 then
    partition.has_refused = not cutoff
    return FULL, 0, 0, 0, 0, 0
  end
  local unknown = (score and 0 or UNKNOWN_PAIR) + (actor.count and 0 or UNKNOWN_ACTOR_COUNT)
    + (target and not target.count and UNKNOWN_TARGET_COUNT or 0)
  if unknown > 0 or must_wait then return MISS, unknown, 0, 0, 0, 0 end

  local target_half = target and TARGET_DONE or NEEDS_MIRROR
  if not is_already_so then
    if not target and math.abs(score) < partition.watermark then target_half = NEEDS_MIRROR_AFTER_COMMITTED end
    score = append(actor, target_id, linked, entry)
    if not score then return FAILED, 0, 0, 0, 0, 0 end
    -- The target's half, unless it is in another slot of a cluster.
    if target then record(target, events[at + 2], score, -score) end
  end
  -- A repeat is durable once the pair's last change is. A loaded row's time need not be an entry's.
  local durable_at = math.max(partition.checkpoint, math.min(math.abs(score), partition.last))
  if events[at + 8] then hurry(partition, durable_at) end
  return is_already_so and UNCHANGED or CHANGED, score, actor.count, target and target.count or 0, durable_at, target_half
end

for at = 1, #events, STRIDE do
  want_count(node_for(events[at], events[at + 1]))
  if is_in_reach(events[at + 3]) then want_count(node_for(events[at + 3], events[at + 4])) end
end
read_counts()
take_loads()

-- `waiting_in` holds, for an actor with an event that was not applied, the request of that event.
local replies, size, argument, waiting_in = {}, 0, 2, {}
for at = 1, #events, STRIDE do
  local actor_id, request = events[at + 2], events[at + 7]
  argument = argument + 1
  local outcome, value, actor_count, target_count, durable_at, half = apply(at, ARGV[argument], waiting_in[actor_id] == request)
  if outcome > CHANGED then waiting_in[actor_id] = request end
  replies[size + 1] = outcome
  replies[size + 2] = value
  replies[size + 3] = actor_count
  replies[size + 4] = target_count
  replies[size + 5] = durable_at
  replies[size + 6] = half
  size = size + 6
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
