-- Shows what is cached for some nodes, without renewing their TTL.
--   input  {nodes = {{partition, name}}, with_sets, since? (a ticket)}
--   reply  {ticket, nodes = for each of the first few {is_settled, count?, floor?, members}}
-- A node is settled when all its changes are in MySQL. A busy node's members are left out.
-- With `since`, it is settled only if it has surely not changed since that ticket was seen.

local call, partitions, sets = require 'call', require 'partitions', require 'sets'
local input = call.input

-- Keeps one call to a few milliseconds. A node costs as much as several members.
local NODE_COST = 6
local replies, budget = {}, 2500
for index, wanted in ipairs(input.nodes) do
  local partition = partitions.open(wanted.partition)
  local pin = partitions.pin(partition, wanted.name)
  local set = partitions.set_key(partition, pin)
  local pinned_at = tonumber(redis.call('ZSCORE', partition.pinned, pin)) or 0
  local ticket = input.since or partition
  local reply = { is_settled = partitions.is_current(ticket, partition) and pinned_at < ticket.watermark, members = {} }
  reply.count = redis.call('GET', partitions.counter_key(partition, pin)) or nil
  if reply.is_settled and input.with_sets then
    local floor_stamp, floor_peer = sets.read_floor(set)
    reply.floor = floor_stamp and { floor_stamp, floor_peer }
    local members = redis.call('ZRANGE', set, 0, -1, 'WITHSCORES')
    budget = budget - #members / 2
    for position = 1, #members, 2 do
      local score = tonumber(members[position + 1])
      if score ~= 0 then reply.members[#reply.members + 1] = { score, members[position] } end
    end
  end
  replies[index], budget = reply, budget - NODE_COST
  if budget <= 0 then break end
end
return { ticket = partitions.ticket, nodes = replies }
