-- Gives a recovery the next entries of a paused partition.
--   input  {partition, token, from (an id), count}
--   reply  {ids, payloads}

local call, streams, paused = require 'call', require 'streams', require 'paused'
local input = call.input

local partition = paused.partition(input.partition)
return streams.for_reply(redis.call('XRANGE', partition.events, input.from, '+', 'COUNT', input.count))
