// The console's areas, in the order of the side bar. `page` is at #/AREA, and `detail` at #/AREA/ID.
import { lazy } from "../lib/lazy.js";

export const AREAS = {
  agents: {
    page: lazy(() => import("../agents/list.js"), "AgentsPage"),
    detail: lazy(() => import("../agents/agent.js"), "AgentPage"),
  },
  users: {
    page: lazy(() => import("../users/list.js"), "UsersPage"),
    detail: lazy(() => import("../users/user.js"), "UserPage"),
  },
  runs: {
    page: lazy(() => import("../runs/list.js"), "RunsPage"),
    detail: lazy(() => import("../runs/run.js"), "RunPage"),
  },
  approvals: { page: lazy(() => import("../approvals/inbox.js"), "ApprovalsPage") },
  swarm: { page: lazy(() => import("../swarm/swarm.js"), "SwarmPage") },
  automation: { page: lazy(() => import("../automation/automation.js"), "AutomationPage") },
  tools: { page: lazy(() => import("../tools/tools.js"), "ToolsPage") },
  models: { page: lazy(() => import("../models/models.js"), "ModelsPage") },
  usage: { page: lazy(() => import("../usage/usage.js"), "UsagePage") },
  keys: { page: lazy(() => import("../keys/keys.js"), "KeysPage") },
};
