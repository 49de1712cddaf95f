#!lua flags=allow-oom,allow-cross-slot-keys
-- Deletes a share (ARGV[2]) of the keys that match ARGV[1] and have a TTL. ARGV[3] is a seed.
math.randomseed(ARGV[3])
local evicted = 0
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
  if redis.call('PTTL', key) >= 0 and math.random() <= tonumber(ARGV[2]) then
    evicted = evicted + redis.call('DEL', key)
  end
end
return evicted
