-- Keeps the reason why partitions could not be committed, for `status`. A commit clears it.
--   input  {partitions, error}

for _, number in ipairs(input.partitions) do
  local partition = is_in_reach(number) and read_partition(number)
  if partition and partition.state ~= 'missing' and partition.state ~= 'foreign' then
    redis.call('HSET', partition.meta, 'error', input.error)
  end
end
return cmsgpack.pack(true)
