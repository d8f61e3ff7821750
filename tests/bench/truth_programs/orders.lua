-- Traces that LuaJIT compiles, and the C functions that they call.
local totals = {}
for id = 1, math.huge do
    local key = string.format("order %d", id % 100)
    totals[key] = (totals[key] or 0) + math.sin(id)
    if id == 100000 then
        print("ready")
        io.stdout:flush()
    end
end
