import { generateText, stepCountIs } from "ai";
import { model } from "./model.js";
import { tools } from "./tools.js";

const { text } = await generateText({
  model,
  prompt: "Refund 240 on A-1",
  tools,
  stopWhen: stepCountIs(5),
});
console.log(text);
