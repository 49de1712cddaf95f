-- Lets a recovery read a paused scope's queue, or note that it keeps it.
--   input  {token, after (a stamp), count, keep_for? (the note)}
--   reply  {stamps, entries}

local call, items, paused = require 'call', require 'items', require 'paused'
local input = call.input

local home = paused.partition(call.scope.first)
if input.keep_for then redis.call('HSET', home.meta, 'queue_kept_for', input.keep_for) end
return items.page(home, input.after, input.count)
