-- Gives the oldest items of the scope's queue.
--   input  {after (a stamp), count}
--   reply  {ticket, items = {stamps, entries}}

local call, partitions, items = require 'call', require 'partitions', require 'items'

local home = partitions.open(call.scope.first)
return { ticket = partitions.ticket, items = items.page(home, call.input.after, call.input.count) }
