import * as z from "zod";
import { isJsonObject, type Json, parseJson } from "../protocol/json.ts";
import { parseWith } from "../protocol/parse.ts";

const WHAT = "an event of the backend's stream";
const typedEvent = z.looseObject({ type: z.string() });

/** A field that came out of `JSON.parse`. Absent reads as null. */
export const jsonField = z
  .custom<Json>()
  .optional()
  .transform((value) => value ?? null);

/** Parses events by their `type`. One of a type that is not listed reads as undefined. */
export function eventParser<
  const Options extends readonly [z.ZodObject<{ type: z.ZodLiteral<string> }>, ...z.ZodObject[]],
>(options: Options): (data: string) => z.output<Options[number]> | undefined {
  const schemas = new Map<unknown, z.ZodType>(
    options.map((schema) => [schema.shape.type.value, schema]),
  );
  return (data) => {
    const event = parseJson(data, WHAT, "quote");
    const schema = isJsonObject(event) ? schemas.get(event.type) : undefined;
    if (!schema) parseWith(typedEvent, event, WHAT);
    return schema && (parseWith(schema, event, WHAT) as z.output<Options[number]>);
  };
}
