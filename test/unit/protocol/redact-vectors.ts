/** Redactions that the TypeScript and the Python guard must both get right. */
export const FIELDS = ["customer.card"];
const order = { id: 1, customer: { id: "C-1", card: "4242" } };
const clean = { id: 1, customer: { id: "C-1" } };
const text = JSON.stringify;
const mcp = (value: object) => ({
  content: [{ type: "text", text: text(value) }],
  structuredContent: value,
});

const parts = (...values: unknown[]) =>
  values.map((value) => ({ type: "text", text: text(value) }));
/** The same result, with the field and without it. */
const both = (make: (value: object) => unknown) => [make(order), make(clean)];
const NUMBERS =
  "[1234567890123456789,-9007199254740993,1.10,1.0,-0,1E3,1e400,0.1234567890123456789]";

/** A vector's fourth item, if it has one, stands in for `FIELDS`. */
export const REMOVED = [
  ["an object", order, clean],
  ["nested arrays", [[order], order], [[clean], clean]],
  ["an array on the path", { customer: [order.customer] }, { customer: [clean.customer] }],
  ["JSON text", text(order), text(clean)],
  ["JSON text on the path", { customer: text(order.customer) }, { customer: '{"id":"C-1"}' }],
  ["text serialized twice", { customer: text('{"card":"4242"}') }, { customer: text("{}") }],
  ["text with a byte order mark", { customer: '\uFEFF{"card":"4242"}' }, { customer: "{}" }],
  ["a broken object on the path", { customer: '{"card":"4242"' }, { customer: null }],
  ["flattened keys", { "customer.card": "4242", "customer.card.last4": "4242" }, {}],
  ["an MCP result", mcp(order), mcp(clean)],
  ["an MCP result as JSON text", ...both((it) => text(mcp(it)))],
  ["an MCP result's parts alone", ...both((it) => parts(it, it))],
  [
    "an MCP list, sent as one part for each item and under `result`",
    ...both((it) => ({ content: parts(it, it), structuredContent: { result: [it, it] } })),
  ],
  [
    "an MCP list that has no text",
    ...both((it) => ({ content: [], structuredContent: { result: [it] } })),
  ],
  [
    "JSON text under an MCP `result`",
    ...both((it) => ({ content: parts(it), structuredContent: { result: text(it) } })),
  ],
  [
    "an MCP list under a wrapper of the server's own",
    ...both((it) => ({ content: parts([it]), structuredContent: { page: { items: [it] }, n: 1 } })),
  ],
  [
    "an MCP result whose text is the wrapped copy",
    ...both((it) => ({ content: parts({ order: it }), structuredContent: it })),
  ],
  [
    "an MCP list's text, when the path goes through `result`",
    ...both((it) => ({ content: parts(it), structuredContent: { result: [it] } })),
    ["result.customer.card"],
  ],
  [
    "an MCP list's text, when the path goes through another wrapper",
    ...both((it) => ({ content: parts([it]), structuredContent: { page: { items: [it] } } })),
    ["page.items.customer.card"],
  ],
  [
    "an MCP list, and not from a deeper key of the same name",
    { content: parts(clean), structuredContent: { result: [clean] } },
    {
      content: parts({ customer: clean.customer }),
      structuredContent: { result: [{ customer: clean.customer }] },
    },
    ["id"],
  ],
  [
    "the copies that MCP clients add",
    ...both((it) => ({ content: parts(it), structured_content: { result: [it] }, data: [it] })),
  ],
  [
    "an MCP result's metadata, which is dropped",
    { content: [{ ...parts(order)[0], _meta: { note: "4242" } }], _meta: { note: "4242" } },
    { content: parts(clean) },
  ],
  [
    "JSON text, whose numbers keep their spelling",
    `{"id":${NUMBERS},"customer":{"card":"4242","id":${NUMBERS}}}`,
    `{"id":${NUMBERS},"customer":{"id":${NUMBERS}}}`,
  ],
  [
    "an MCP part, whose numbers keep their spelling",
    { content: [{ type: "text", text: `{"customer":{"card":1.0},"id":${NUMBERS}}` }] },
    { content: [{ type: "text", text: `{"customer":{},"id":${NUMBERS}}` }] },
  ],
];

export const UNCHANGED = [
  [null],
  [{ customer: "C-1" }],
  ['{"customer":1.0}'],
  [{ content: [], previous: order }],
  [mcp({ result: "ok" })],
  [{ content: [], structuredContent: { result: [] } }],
  [{ card: "x", customer: { cardholder: "y" } }],
];

export const WITHHELD = [
  ["prose", "the card is 4242"],
  ["a list of prose", [order, "the card is 4242"]],
  ["JSON text that was cut short", text(order).slice(0, -1)],
  ["an MCP result in prose", { content: [{ type: "text", text: "the card is 4242" }] }],
  ["prose under an MCP `result`", { content: [], structuredContent: { result: "card 4242" } }],
  ["prose as structured content", { content: parts(clean), structuredContent: "card 4242" }],
  [
    "an MCP list that is itself the field",
    { content: parts(order), structuredContent: { result: [order] } },
    ["result"],
  ],
  ["text that only Python takes for JSON", '{"total":NaN}'],
  ["an MCP resource", { content: [{ type: "resource", resource: { text: text(order) } }] }],
  ["text nested deeper than the stack", "[".repeat(100_000) + "]".repeat(100_000)],
];
