-- The form of a queue's items. The queue is a sorted set beside the first partition of each scope.
-- A member is a pair's stem: its stream entry without the last byte, which says linked or not.
-- A score is the stamp of the first parking, a multiple of 4, plus two flags.

local STEP, WANTS_LINK, WANTED_BOTH = 4, 1, 2

local items = {}

function items.entry(stem, is_linked)
  return stem .. (is_linked and '\195' or '\194')
end

function items.stamp(score)
  return score - score % STEP
end

function items.wants_link(score)
  return score % 2 == WANTS_LINK
end

function items.has_wanted_both(score)
  return score % STEP >= WANTED_BOTH
end

-- The score of an item that is first parked after the given stamp.
function items.new(after, is_linked)
  return items.stamp(after) + STEP + (is_linked and WANTS_LINK or 0)
end

-- The score of an item that is parked again. It keeps its place.
function items.again(score, is_linked)
  if items.wants_link(score) == is_linked then return score end
  return items.stamp(score) + WANTED_BOTH + (is_linked and WANTS_LINK or 0)
end

-- The oldest items with a stamp above `after`, as {stamps, entries}.
function items.page(partition, after, count)
  local found = redis.call('ZRANGE', partition.queue, after + STEP, '+inf', 'BYSCORE', 'LIMIT', 0, count, 'WITHSCORES')
  local page = { stamps = {}, entries = {} }
  for index = 1, #found / 2 do
    local score = tonumber(found[2 * index])
    page.stamps[index] = items.stamp(score)
    page.entries[index] = items.entry(found[2 * index - 1], items.wants_link(score))
  end
  return page
end

return items
