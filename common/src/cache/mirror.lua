-- Applies the target's half of writes whose actor's half is in another partition of a cluster.
--   input   {cap, ttl_ms, loads, requests = {{wants_counts, mirrors}}}
--   mirror  {partition, target node, actor, score, generation, follows_committed}
--   reply   {ticket, for each request and mirror {what is unknown, count}}

local UNKNOWN_PAIR, UNKNOWN_COUNT = 1, 2

local function apply(mirror, wants_count)
  local target, actor_id, score = nodes_by_name[mirror[2]], mirror[3], mirror[4]
  -- Below the watermark a consumer has mirrored it, and its trace may be gone. A change of another
  -- generation is in MySQL or lost.
  local is_due = mirror[5] == target.partition.generation and math.abs(score) >= target.partition.watermark
  local current = is_due and score_of(target, actor_id)
  is_due = is_due and not (current and math.abs(current) >= math.abs(score))

  local unknown = (is_due and not current and not mirror[6] and UNKNOWN_PAIR or 0)
    + ((is_due or wants_count) and not target.count and UNKNOWN_COUNT or 0)
  if is_due and unknown == 0 then record(target, actor_id, score, current or -score) end
  return { unknown, target.count or 0 }
end

for _, request in ipairs(input.requests) do
  for _, mirror in ipairs(request[2]) do
    local target = want_count(node_for(mirror[1], mirror[2]))
    -- This server has missed a recovery: it is a deposed primary.
    if mirror[5] > target.partition.generation then refuse_as_closed() end
  end
end
read_counts()
take_loads()

local replies = {}
for position, request in ipairs(input.requests) do
  replies[position] = {}
  for index, mirror in ipairs(request[2]) do replies[position][index] = apply(mirror, request[1]) end
end

save_nodes()
for _, partition in pairs(opened) do
  if partition.is_dirty then redis.call('HSET', partition.meta, 'pinned_bytes', text(partition.pinned_bytes)) end
end
return cmsgpack.pack({ ticket, replies })
