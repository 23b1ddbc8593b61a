// Uploads, lists and deletes files and a skill, and prints what it saw as JSON.
import Anthropic, { toFile } from "@anthropic-ai/sdk";

const client = new Anthropic({ baseURL: process.argv[2], apiKey: "test-key", maxRetries: 0 });
const file = (name, text) => toFile(Buffer.from(text), name);
const all = async (pages) => {
  const items = [];
  for await (const item of pages) items.push(item);
  return items;
};
const skillFiles = (description) => [
  new File([`---\nname: crates\ndescription: ${description}\n---\n`], "crates/SKILL.md"),
  new File(["print(1)"], "crates/scripts/count.py"),
];

const first = await client.files.upload({ file: await file("a.csv", "a,b\n"), expires_in_seconds: 3600 });
await client.beta.files.upload({ file: await file("b.png", "x") });
const listed = await all(client.files.list({ limit: 1 }));
const download = await client.files.download(first.id).catch((error) => error.constructor.name);
for (const { id } of await all(client.files.list({ ids: listed.map(({ id }) => id) }))) {
  await client.files.delete(id);
}

const skill = await client.skills.create({ files: skillFiles("First."), display_name: "Crates" });
const version = await client.skills.versions.create(skill.id, { files: skillFiles("Second.") });
const versions = await all(client.skills.versions.list(skill.id, { limit: 1 }));
const zip = await client.beta.skills.versions.download(version.id, { skill_id: skill.id });
const zipStart = (await zip.text()).slice(0, 2);
await client.skills.delete(skill.id);

console.log(
  JSON.stringify({
    listed: listed.map((item) => [item.filename, item.mime_type, item.size_bytes]),
    lifetime: Date.parse(first.expires_at) - Date.parse(first.created_at),
    download,
    skill: [skill.display_name, versions.map((item) => item.description), zipStart],
    left: [...(await all(client.files.list())), ...(await all(client.skills.list()))],
  }),
);
