-- For wrk. Its arguments are the file to post, and the milliseconds to pause before each request.

function init(args)
  wrk.method = "POST"
  wrk.body = assert(io.open(args[1], "rb")):read("*a")
  wrk.headers["Content-Type"] = "application/json"
  wrk.headers["A2A-Version"] = "1.0"
  local pause = tonumber(args[2])
  if pause > 0 then
    delay = function() return pause end
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"requests": %d, "errors": %d, "p50_us": %d, "p99_us": %d}', summary.requests,
    errors.connect + errors.read + errors.write + errors.status, latency:percentile(50), latency:percentile(99)))
end
