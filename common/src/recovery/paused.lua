-- What the steps of one recovery share.

local call, partitions = require 'call', require 'partitions'

local paused = {}

-- A partition that is still paused with `input.token`, on the same run of the same server.
function paused.partition(number)
  local partition = partitions.read(number)
  if partition.state ~= 'paused' or redis.call('HGET', partition.meta, 'token') ~= call.input.token then
    partitions.refuse_as_closed()
  end
  return partition
end

return paused
