#!lua flags=no-writes,allow-cross-slot-keys
-- Adds up a command's replies, or their first values, over the keys that match ARGV[1].
local sum = 0
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
  local reply = redis.call(ARGV[2], key, unpack(ARGV, 3))
  sum = sum + (type(reply) == 'table' and reply[1] or reply)
end
return sum
