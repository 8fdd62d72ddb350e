// Each alternative also matches when it is never closed, so that no text is scanned twice.
const STRING_OR_COMMENT = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g;
const TRAILING_COMMA = /,(?=\s*[\]}])/g;

/**
 * Blanks the comments that editors allow in JSON, which YAML would read as part of the next key.
 * Every other character keeps its place. Text that is not such JSON comes back unchanged.
 */
export function withoutJsonComments(text: string): string {
  if (!/^\s*[{[/]/.test(text)) return text;
  const blanked = text.replace(STRING_OR_COMMENT, (found) =>
    found.startsWith('"') ? found : found.replace(/[^\n]/g, " "),
  );
  if (blanked === text) return text;
  try {
    JSON.parse(blanked.replace(TRAILING_COMMA, ""));
    return blanked;
  } catch {
    return text;
  }
}
