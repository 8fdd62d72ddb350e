// node test/simulation/main.ts [histories] [first seed]
import { simulate } from "./simulate.ts";

const [count = 1_000_000, first = 1] = process.argv.slice(2).map(Number);
const result = await simulate(first, count);
console.log(JSON.stringify(result, null, 2));
process.exitCode = result.failure ? 1 : 0;
