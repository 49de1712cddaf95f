-- Tells for each node whether it has surely not changed since a ticket was seen.
--   input  {generation, watermark, nodes = {{partition, node}}}

local replies = {}
for index, wanted in ipairs(input.nodes) do
  local partition = open_partition(wanted[1])
  local pinned_at = tonumber(redis.call('ZSCORE', partition.pinned, partition.generation_text .. ':' .. wanted[2]))
  replies[index] = is_current(input.generation, input.watermark, partition) and (pinned_at or 0) < input.watermark
end
return cmsgpack.pack(replies)
