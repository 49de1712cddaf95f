-- Three of the benchmark's workloads for wrk, as a check on its own load generator:
--   wrk -t1 -c64 -d10s -s ops/wrk.lua http://127.0.0.1:8080 -- viral|spread|feed

local FIRST_ID, ACTORS, TARGETS = 100000000, 20000, 100000

-- Zipf 0.8, by the inverse of its continuous form.
local function skewed_target()
  return FIRST_ID + math.floor((1 + math.random() * (TARGETS ^ 0.2 - 1)) ^ 5) - 1
end

local function like(actor, target)
  return wrk.format('PUT', string.format('/v1/like/actors/%d/targets/%d', actor, target))
end

local function feed_page()
  local targets = {}
  for index = 1, 50 do targets[index] = skewed_target() end
  local actor = FIRST_ID + math.random(ACTORS) - 1
  local body = string.format('{"actor":"%d","targets":["%s"]}', actor, table.concat(targets, '","'))
  return wrk.format('POST', '/v1/like/lookup', { ['Content-Type'] = 'application/json' }, body)
end

local pages, sent = {}, 0
local workloads = {
  viral = function() return like(math.random(2 * FIRST_ID, 20 * FIRST_ID), 1) end,
  spread = function() return like(FIRST_ID + math.random(ACTORS) - 1, skewed_target()) end,
  feed = function()
    sent = sent + 1
    return pages[sent % #pages + 1]
  end,
}
local workload

function init(arguments)
  workload = assert(workloads[arguments[1]], 'name a workload after --: viral, spread or feed')
  for index = 1, arguments[1] == 'feed' and 32000 or 0 do pages[index] = feed_page() end
  math.randomseed(os.time())
end

function request()
  return workload()
end
