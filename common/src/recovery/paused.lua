-- A partition that is still paused by this recovery, on the same run of the same server.
local function paused_partition(number)
  local partition = read_partition(number)
  if partition.state ~= 'paused' or redis.call('HGET', partition.meta, 'token') ~= input.token then
    refuse_as_closed()
  end
  return partition
end
