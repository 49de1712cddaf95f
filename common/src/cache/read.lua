-- Answers counts and pairs, and caches the rows that were loaded for them.
--   input  {cache, nodes, count_nodes, set_nodes, peers (a list for each of set_nodes)}
--   reply  {ticket, has_queue, counts, scores (a list for each of set_nodes)}, with false for what is unknown

local call, partitions, sets, nodes = require 'call', require 'partitions', require 'sets', require 'nodes'
local input = call.input

local function scores_of(node, peers)
  local stored = redis.call('ZMSCORE', nodes.set_of(node), sets.COMPLETE, unpack(peers))
  local scores = {}
  node.answered = node.answered or {}
  for index, peer in ipairs(peers) do
    scores[index] = nodes.decide(node, peer, stored[index + 1], stored[1])
    node.answered[peer] = scores[index] or nil
  end
  return scores
end

nodes.read_with_loads()
local has_queue = partitions.open(call.scope.first).has_queue
local reply = { ticket = partitions.ticket, has_queue = has_queue, counts = {}, scores = {} }
for index, number in ipairs(input.count_nodes) do reply.counts[index] = nodes.all[number].count end
for index, number in ipairs(input.set_nodes) do reply.scores[index] = scores_of(nodes.all[number], input.peers[index]) end

for _, node in ipairs(nodes.all) do nodes.save_unchanged(node) end
return reply
