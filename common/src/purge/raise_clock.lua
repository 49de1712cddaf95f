-- Makes every later stamp greater than the one given.
--   input  a stamp

for number = scope.first, scope.last do
  local partition = open_partition(number)
  redis.call('HSET', partition.meta, 'clock', text(math.max(partition.clock, input)))
end
return cmsgpack.pack(true)
