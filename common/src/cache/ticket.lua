-- Gives the ticket, unless the scope waits for a recovery. One partition speaks for its scope, because
-- recoveries pause and reopen them all in one step.

open_partition(scope.first)
return cmsgpack.pack(ticket)
