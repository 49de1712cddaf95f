-- Shows what is cached for some nodes, without renewing their TTL.
--   input  {nodes = {{partition, node}}, with_sets}
--   reply  {ticket, for each node {is_settled, count?, floor?, members}}
-- A node is settled when all its changes are in MySQL. A busy node's members are left out.

local replies = {}
for index, wanted in ipairs(input.nodes) do
  local partition = open_partition(wanted[1])
  local pin = partition.generation_text .. ':' .. wanted[2]
  local set = partition.base .. 's:' .. pin
  local pinned_at = tonumber(redis.call('ZSCORE', partition.pinned, pin)) or 0
  local reply = { is_settled = pinned_at < partition.watermark, members = {} }
  reply.count = redis.call('GET', partition.base .. 'c:' .. pin) or nil
  if reply.is_settled and input.with_sets then
    local floor_stamp, floor_peer = read_floor(set)
    reply.floor = floor_stamp and { floor_stamp, floor_peer }
    local members = redis.call('ZRANGE', set, 0, -1, 'WITHSCORES')
    for position = 1, #members, 2 do
      local score = tonumber(members[position + 1])
      if score ~= 0 then reply.members[#reply.members + 1] = { score, members[position] } end
    end
  end
  replies[index] = reply
end
return cmsgpack.pack({ ticket, replies })
