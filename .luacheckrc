-- Redis runs Lua 5.1, and adds these.
std = 'lua51'
read_globals = { 'redis', 'cmsgpack', 'KEYS', 'ARGV' }
max_line_length = 125
exclude_files = { '.servers', 'node_modules', 'target' }

-- wrk calls these by name.
files['ops/wrk.lua'] = { allow_defined_top = true, ignore = { '131' }, globals = { 'wrk' } }
