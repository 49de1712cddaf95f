-- Applies the target's half of writes whose actor's half is in another partition of a cluster.
--   input  {cache, nodes, target_nodes, mirrors = {{actor, score, generation, follows_committed, is_for_commit}}}
--   reply  {ticket, for each mirror {lacks_pair, lacks_count, count}}

local call, partitions, nodes, pins = require 'call', require 'partitions', require 'nodes', require 'pins'

local function apply(mirror, target)
  local stamp = math.abs(mirror.score)
  -- Below the watermark a consumer has mirrored it, and its trace may be gone. A change of another
  -- generation is in MySQL or lost.
  local is_recent = mirror.generation == target.partition.generation and stamp >= target.partition.watermark
  local current = is_recent and pins.score_of(target, mirror.actor)
  local is_due = is_recent and (not current or math.abs(current) < stamp)

  local lacks_pair = is_due and not current and not mirror.follows_committed
  local lacks_count = (is_due or not mirror.is_for_commit) and not target.count
  if is_due and not lacks_pair and not lacks_count then
    pins.record(target, mirror.actor, mirror.score, current or -mirror.score)
  end
  return { lacks_pair = lacks_pair, lacks_count = lacks_count, count = target.count or 0 }
end

nodes.read_with_loads()
local outcomes = {}
for index, mirror in ipairs(call.input.mirrors) do
  local target = nodes.all[call.input.target_nodes[index]]
  -- This server has missed a recovery: it is a deposed primary. Nothing has been saved yet.
  if mirror.generation > target.partition.generation then partitions.refuse_as_closed() end
  outcomes[index] = apply(mirror, target)
end

pins.save_nodes()
for _, partition in pairs(partitions.opened) do
  if partition.is_dirty then redis.call('HSET', partition.meta, 'pinned_bytes', call.text(partition.pinned_bytes)) end
end
return { partitions.ticket, outcomes }
