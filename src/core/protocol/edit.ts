import type { Json } from "./json.ts";

export const EDIT_NOTE =
  "a person changed the arguments before allowing this call; `input` is what ran";

export interface Edit {
  edited: true;
  note: string;
  input: Json;
}

export function editTo(input: Json): Edit {
  return { edited: true, note: EDIT_NOTE, input };
}
