import { expect, test } from "vitest";
import { splitHidden } from "../../src/core/protocol/hidden-characters.ts";

test.each(
  "007F 0085 00A0 00AD 034F 061C 115F 200B 200D 2028 202E 2066 2800 3164 FE0F FEFF D800 E0041".split(
    " ",
  ),
)("U+%s is shown by name", (hex) => {
  expect(splitHidden(`a${String.fromCodePoint(Number.parseInt(hex, 16))}b`)).toEqual([
    { text: "a", isHidden: false },
    { text: `U+${hex}`, isHidden: true },
    { text: "b", isHidden: false },
  ]);
});

test("ordinary text in any script is left alone", () => {
  const text = "Zoë paid 240 €\nשלום 注文 😀";
  expect(splitHidden(text)).toEqual([{ text, isHidden: false }]);
});
