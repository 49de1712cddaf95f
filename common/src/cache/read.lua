-- Answers counts and pairs for several requests.
--   input  {cap, ttl_ms, loads, requests = {{counts = {{partition, node}}, sets = {{partition, node, peers}}}}}
--   reply  {ticket, for each request {counts, positions of unknown counts, for each set its scores}}
-- An unknown score is 0.

local function scores_of(node, peers)
  local stored = redis.call('ZMSCORE', set_of(node), COMPLETE, unpack(peers))
  local scores = {}
  node.answered = node.answered or {}
  for index, peer in ipairs(peers) do
    local score = decide(node, peer, stored[index + 1], stored[1])
    node.answered[peer] = score
    scores[index] = score or 0
  end
  return scores
end

for _, request in ipairs(input.requests) do
  for _, wanted in ipairs(request[1]) do want_count(node_for(wanted[1], wanted[2])) end
end
read_counts()
take_loads()

local replies = {}
for position, request in ipairs(input.requests) do
  local counts, unknown, scores = {}, {}, {}
  for index, wanted in ipairs(request[1]) do
    local count = nodes_by_name[wanted[2]].count
    counts[index] = count or 0
    if not count then unknown[#unknown + 1] = index - 1 end
  end
  for index, wanted in ipairs(request[2]) do
    scores[index] = scores_of(node_for(wanted[1], wanted[2]), wanted[3])
  end
  replies[position] = { counts, unknown, scores }
end

for _, node in ipairs(nodes) do save_unchanged(node) end
return cmsgpack.pack({ ticket, replies })
