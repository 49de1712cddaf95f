-- Gives the ticket, unless the scope waits for a recovery. One partition speaks for its scope, because
-- recoveries pause and reopen them all in one step.
--   reply  {ticket, has_queue}

local call, partitions = require 'call', require 'partitions'

local first = partitions.open(call.scope.first)
return { ticket = partitions.ticket, has_queue = first.has_queue }
