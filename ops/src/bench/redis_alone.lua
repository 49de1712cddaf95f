-- The baseline `redis-alone`: a set, a counter and a stream, and nothing else.
--   KEYS  the actor's set, the target's counter, the stream
--   ARGV  the actor, the target
if redis.call('SADD', KEYS[1], ARGV[2]) == 0 then return 0 end
redis.call('INCR', KEYS[2])
redis.call('XADD', KEYS[3], '*', 'actor', ARGV[1], 'target', ARGV[2])
return 1
