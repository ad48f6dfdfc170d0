// Writes src/schemas.ts: the schemas of the OpenAPI file, as src/wire.ts presents them.
import { readFileSync, writeFileSync } from "node:fs";
import { parse } from "yaml";

const spec = parse(readFileSync(new URL("../../api/openapi.yaml", import.meta.url), "utf8"));

// These would hide a global, or a type of the SDK's own.
const renamed = { Branch: "BranchData", Error: "ErrorData", Notice: "NoticeData", Event: "BranchEvent", File: "FileInfo" };
const typeName = (name) => renamed[name] ?? name;
const camel = (text) => text.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());

function typeOf(schema) {
  const [type] = [schema.type].flat();
  if (schema.$ref) return typeName(schema.$ref.split("/").at(-1));
  if (schema.anyOf) return typeOf(schema.anyOf[0]); // or null, which stands for a field that is left out
  if (schema.enum) return schema.enum.filter(Boolean).map((value) => JSON.stringify(value)).join(" | ");
  if (schema.contentEncoding === "base64") return "Buffer";
  if (type === "array") return schema.items.enum ? `(${typeOf(schema.items)})[]` : `${typeOf(schema.items)}[]`;
  if (type === "object") return `Record<string, ${typeOf(schema.additionalProperties)}>`;
  return type === "integer" ? "number" : type;
}

const lines = ["// Generated from api/openapi.yaml by generate.js. Do not edit."];
for (const [name, { properties, required = [] }] of Object.entries(spec.components.schemas)) {
  if (name.endsWith("List") || name === "WebhookPayload") continue; // a call gives the array itself, and none the payload
  lines.push("", `export interface ${typeName(name)} {`);
  for (const [field, schema] of Object.entries(properties)) {
    const always = required.includes(field);
    // A reference has no type of its own, so there only the description may say so.
    const nullable = always && [schema, ...(schema.anyOf ?? [])].flatMap(({ type }) => type).includes("null");
    if (schema.description) lines.push(`  /** ${camel(schema.description)} */`);
    lines.push(`  ${field === "sandbox" ? "sandboxId" : camel(field)}${always ? "" : "?"}: ${typeOf(schema)}${nullable ? " | null" : ""};`);
  }
  lines.push("}");
}
writeFileSync(new URL("src/schemas.ts", import.meta.url), lines.join("\n") + "\n");
