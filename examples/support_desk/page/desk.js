// The page keeps no state. It draws what two event streams tell it, and sends what is clicked.

const $ = (id) => document.getElementById(id);

const STATUSES = {
  queued: "Waiting for a worker…",
  running: "Replying…",
  abandoned: "Another worker is taking over…",
  cancelled: "Stopped.",
  failed: "The reply failed. Send a message to try again.",
};

// A string among the children becomes a text node, so nobody's text is ever read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const reply = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => null);
  $("problem").textContent = reply?.ok ? ""
    : reply?.status === 409 ? (await reply.json()).detail
    : "That did not go through. Try again.";
  return reply?.ok;
}

function drawChat({ status, messages, queued }) {
  const bubble = ({ role, content }) => element("li", { className: role, dir: "auto" }, content);
  $("messages").replaceChildren(...messages.map(bubble));
  $("queued").replaceChildren(...queued.map(bubble));
  $("draft").replaceChildren();  // The tokens of an unfinished reply follow.
  $("status").textContent = STATUSES[status] ?? "";
  $("stop").disabled = !["queued", "running", "abandoned"].includes(status);
}

function questionRow({ thread_id, id, value, deadline }) {
  const answer = (ok) => () => call("PUT", `/refunds/${thread_id}/answers/${id}`, { ok });
  const when = new Date(deadline).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const note = value.is_reminder ? `Reminder: it is rejected on ${when}` : `Due on ${when}`;
  return element("li", { className: value.is_reminder ? "row late" : "row" },
    element("div", {}, `Refund ${value.euros} EUR to ${value.customer}?`, element("small", {}, note)),
    element("button", { className: "main", onclick: answer(true) }, "Approve"),
    element("button", { onclick: answer(false) }, "Reject"));
}

function refundRow({ id, run, customer, euros, status }) {
  const event = { event: `settled-${id}`, refund: id, outcome: "settled" };
  const onclick = () => call("POST", "/webhooks/bank", event);
  const isOpen = ["being paid", "waiting for the bank"].includes(status);
  const note = element("small", {}, run === "failed" ? `failed while ${status}` : status);
  return element("li", { className: "row" },
    element("div", {}, `${euros} EUR to ${customer}`, note),
    isOpen ? element("button", { onclick }, "Send the bank’s webhook") : "");
}

function drawRefunds({ inbox, latest }) {
  $("inbox").replaceChildren(...inbox.map(questionRow));
  $("latest").replaceChildren(...latest.filter(({ status }) => status).map(refundRow));
}

let sources = [];

// An EventSource reconnects by itself, to any server, and is then told everything anew.
function connect() {
  sources.forEach((source) => source.close());
  if (document.hidden) return;  // A browser has only six connections to a server, for all its tabs.
  const [chat, refunds] = sources = [`${customer()}/chat`, "/refunds"].map((url) => new EventSource(url));
  chat.addEventListener("chat", ({ data }) => drawChat(JSON.parse(data)));
  chat.addEventListener("token", ({ data }) => $("draft").append(JSON.parse(data)));
  chat.onerror = () => $("status").textContent = "Reconnecting…";
  refunds.addEventListener("refunds", ({ data }) => drawRefunds(JSON.parse(data)));
}

const customer = () => `/customers/${$("customer").value}`;

// A message keeps its id until it is edited, so sending it twice adds it once.
let messageId = crypto.randomUUID();
$("text").oninput = () => messageId = crypto.randomUUID();
$("say").onsubmit = async (event) => {
  event.preventDefault();
  const id = messageId;
  const isSent = await call("PUT", `${customer()}/messages/${id}`, { text: $("text").value });
  if (isSent && id === messageId) $("text").value = "";
};
$("stop").onclick = () => call("DELETE", `${customer()}/reply`);
$("erase").onclick = () => confirm("Erase the chat and all refunds?") && call("DELETE", customer());
$("customer").onchange = () => location.hash = $("customer").value;

window.onhashchange = document.onvisibilitychange = () => {
  $("customer").value = location.hash.slice(1);
  $("customer").value ||= "customer-1";
  connect();
};
window.onhashchange();
