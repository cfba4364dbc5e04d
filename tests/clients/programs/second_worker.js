import { EffectUnknown, Rejected, Secondkey } from "secondkey-client";

const keys = new Secondkey();
const worker = process.argv[2];
let notes = 0;
const note = keys.gate("note", {}, () => `note ${++notes} by ${worker}`);
const outer = keys.gate("outer", {}, () => note({ id: 1 }));
const tag = keys.gate("tag", {}, () => {
  throw worker === "first" ? new Error("timed out") : new Rejected("busy");
});

await keys.run(worker, { trigger: { kind: "queue", id: "m1" }, finish: false }, async () => {
  console.log(await outer({ id: 1 }));
  console.log(await note({ id: 1 }));
  await tag({ id: 1 }).catch((error) => console.log(error instanceof EffectUnknown ? "unknown" : error.message));
});
