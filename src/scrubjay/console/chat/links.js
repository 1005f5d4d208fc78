// Links within the chat, and the search hit that was last opened.
import { path, withQuery } from "../lib/api.js";
import { Observable } from "../lib/observable.js";
import { route } from "../lib/route.js";

/** A conversation of the agent, for whoever is speaking. `at` is a message to show. */
export const linkTo = ({ agentId, user }, conversation, at) =>
  withQuery(path`#/agents/${agentId}`, { user, conversation: conversation === "default" ? null : conversation, at });

/** { id, matchesIn(element) }, set anew at each click, since a link to the present address tells the page nothing. */
export const openedHit = new Observable(null);

/** Whether a search has led to this page. */
export const showsHit = () => Boolean(openedHit.value) && openedHit.value.id === route.value.query.at;
