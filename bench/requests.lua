-- Browser-like requests whose id and session differ every time. The argument is a pause in milliseconds.
local pause, count = 0, 0

function init(args)
  pause = tonumber(args[1])
  if pause > 0 then
    delay = function() return math.random(2 * pause) end
  end
end

function request()
  count = count + 1
  return wrk.format("GET", "/orders/" .. count .. "?expand=items", {
    ["User-Agent"] = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
    ["Accept"] = "application/json, text/plain, */*",
    ["Accept-Language"] = "en-GB,en;q=0.9",
    ["Accept-Encoding"] = "gzip, deflate, br",
    ["Referer"] = "https://shop.test/account/orders",
    ["Cookie"] = string.format("sessionid=%016x%016x", math.random(2 ^ 30), count),
  })
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"requests": %d, "seconds": %f, "errors": %d, "p50": %d, "p99": %d}\n',
    summary.requests, summary.duration / 1e6,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    latency:percentile(50), latency:percentile(99)))
end
