-- Arguments: a path in which %d is a random experiment number, how many experiments there are,
-- the body, and "loop" to follow each decision with its rewards. Each @ in the body becomes a
-- name that no other request has, made from the fifth argument. The sixth is more fields for each reward.
local path, experiments, body, loop, run, more
local sent = 0
local headers = { ["Content-Type"] = "application/json" }
local rewards = {}

function init(args)
  path, experiments, body, loop = args[1], tonumber(args[2]), args[3], args[4] == "loop"
  run, more = body:find("@") and args[5], args[6] or ""
  if not loop then response = nil end
end

function request()
  if #rewards > 0 then
    return wrk.format("POST", (path:format(1):gsub("decisions$", "rewards")), headers,
      table.remove(rewards, 1))
  end
  sent = sent + 1
  local own = run and (body:gsub("@", run .. sent)) or body
  return wrk.format("POST", path:format(math.random(experiments)), headers, own)
end

function response(status, _, answer)
  if status ~= 201 then return end
  local id, items = answer:match('"id":"(.-)"'), {}
  for arm in answer:match('"arms":%[(.-)%]'):gmatch("%d+") do
    local state = math.random() < 0.8 - 0.05 * arm and "good" or "bad"
    items[#items + 1] = ('{"decision_id":"%s","arm":"%s","state":"%s"%s}'):format(id, arm, state, more)
  end
  rewards[#rewards + 1] = '{"rewards":[' .. table.concat(items, ",") .. "]}"
end

function done(summary, latency)
  local errors = summary.errors
  print(('{"rate":%f,"median_ms":%f,"p99_ms":%f,"errors":%d}'):format(
    summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
