-- The health of a federated object, for Argo CD. It needs none of Lua's libraries. See docs/reference/monitoring.md.
--# selene: allow(undefined_variable)

local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local function holds(name)
  return conditions[name] ~= nil and conditions[name].status == "True"
end

local ready = conditions.Ready
if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for the federation manager to see this generation" }
end

local health = "Progressing"
if holds("Ready") then
  health = "Healthy"
elseif ready.reason == "Paused" then
  health = "Suspended"
elseif holds("Stalled") then
  health = "Degraded"
end
return { status = health, message = ready.message or ready.reason }
