-- Gives the ticket, unless the scope waits for a recovery. One partition speaks for its scope, because
-- recoveries pause and reopen them all in one step.

local call, partitions = require 'call', require 'partitions'
local scope = call.scope

partitions.open(scope.first)
return partitions.ticket
