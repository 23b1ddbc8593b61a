// Only type-checked.
import toolcell = require("toolcell");

export async function answer(code: string): Promise<string> {
  const result: toolcell.CellResult = await new toolcell.Runtime().run(code);
  // @ts-expect-error: it may be null
  result.limit.trim();
  return result.text;
}
