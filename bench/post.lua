-- For wrk. Its arguments are the file to post and, if there is one, a bearer token.

function init(args)
  wrk.method = "POST"
  wrk.body = assert(io.open(args[1], "rb")):read("*a")
  wrk.headers["Content-Type"] = "application/json"
  wrk.headers["A2A-Version"] = "1.0"
  wrk.headers["Authorization"] = args[2] and "Bearer " .. args[2]
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status
  print(string.format('{"requests": %d, "errors": %d}', summary.requests, failed))
end
