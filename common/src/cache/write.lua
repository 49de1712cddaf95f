-- Applies the changes of several jobs. A change needs its pair's score and both counts.
--   input        {cache, nodes, changes, limits = {backlog, pinned, bytes}, wake_channel, cutoff?}
--   changes      columns: actors, targets, actor_nodes, target_nodes, are_linked, are_urgent, jobs
--   cutoff       only for a purge, which leaves later links alone, and whose refusals are no fault
--   attachments  each change's stream entry
--   reply        the ticket, and columns with a value for each change; false where it is unknown

local call, partitions, nodes, pins = require 'call', require 'partitions', require 'nodes', require 'pins'
local input, text = call.input, call.text
local changes, limits, cutoff, time = input.changes, input.limits, input.cutoff, call.now()

local ENTRY_BYTES = 30

-- What the scope holds that cannot be evicted.
local held = { backlog = 0, pinned = 0, bytes = 0 }
for number = call.scope.first, call.scope.last do
  local partition = partitions.open(number)
  held.backlog = held.backlog + partition.backlog
  held.pinned = held.pinned + redis.call('ZCARD', partition.pinned)
  held.bytes = held.bytes + partition.backlog_bytes + partition.pinned_bytes
end

local function fullness()
  return math.max(held.backlog / limits.backlog, held.pinned / limits.pinned, held.bytes / limits.bytes)
end

local wakes_consumers = false
local function hurry(partition, stamp)
  if stamp > partition.checkpoint and stamp > partition.urgent then
    partition.urgent = stamp
    partition.is_dirty, wakes_consumers = true, true
  end
end

-- Gives the entry's stamp, or nil if the stream refuses it.
local function append(partition, entry)
  local stamp = math.max(time, partition.clock + 1)
  local id = string.format('%d-%d', math.floor(stamp / 1000), stamp % 1000)
  if type(redis.pcall('XADD', partition.events, id, 'e', entry)) == 'table' then
    -- Something else wrote to the stream. Earlier changes of this call must still be saved.
    redis.call('HSET', partition.meta, 'state', 'paused', 'cause', 'stream_altered')
    return nil
  end
  local bytes = #entry + ENTRY_BYTES
  partition.clock, partition.last = stamp, stamp
  partition.backlog, partition.backlog_bytes = partition.backlog + 1, partition.backlog_bytes + bytes
  held.backlog, held.bytes = held.backlog + 1, held.bytes + bytes + 2 * pins.NEW_NODE_BYTES
  return stamp
end

-- Gives the outcome, and the pair's score afterwards. `target` is nil if it is in another scope.
local function apply(index, actor, target, score, must_wait)
  local is_linked = changes.are_linked[index]
  local is_already_so = score and ((score > 0) == is_linked or (cutoff and score > cutoff))
  if not is_already_so and fullness() >= 1 then
    actor.partition.has_refused = not cutoff
    return 'full', score
  end
  if must_wait or not score or not actor.count or (target and not target.count) then return 'miss', score end
  if is_already_so then return 'unchanged', score end

  local stamp = append(actor.partition, call.attachment(index))
  if not stamp then return 'closed', score end
  local new_score = is_linked and stamp or -stamp
  pins.record(actor, changes.targets[index], new_score, score)
  if target then pins.record(target, changes.actors[index], new_score, score) end
  return 'changed', new_score
end

nodes.read_with_loads()
local reply = {
  ticket = partitions.ticket,
  outcomes = {}, scores = {}, actor_counts = {}, target_counts = {}, follow_committed = {}, durable_at = {},
}
-- For an actor with a change that was not applied, the job of that change. Its later ones wait behind it.
local waiting_job = {}
for index, actor_id in ipairs(changes.actors) do
  local actor, target = nodes.all[changes.actor_nodes[index]], nodes.all[changes.target_nodes[index]]
  local partition, job = actor.partition, changes.jobs[index]
  local score_before = pins.score_of(actor, changes.targets[index])
  local outcome, score = apply(index, actor, target, score_before, waiting_job[actor_id] == job)
  local durable_at = 0
  if outcome == 'changed' or outcome == 'unchanged' then
    -- A repeat is durable once the pair's last change is. A loaded row's time need not be an entry's.
    durable_at = math.max(partition.checkpoint, math.min(math.abs(score), partition.last))
    if changes.are_urgent[index] then hurry(partition, durable_at) end
  else
    waiting_job[actor_id] = job
  end
  reply.outcomes[index] = outcome
  reply.scores[index] = score
  reply.actor_counts[index] = actor.count
  reply.target_counts[index] = target ~= nil and target.count
  reply.follow_committed[index] = outcome == 'changed' and math.abs(score_before) < partition.watermark
  reply.durable_at[index] = durable_at
end

pins.save_nodes()
local is_half_full = fullness() >= 0.5
for _, partition in pairs(partitions.opened) do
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
return reply
