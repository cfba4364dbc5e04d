import assert from "node:assert/strict";
import { test } from "node:test";
import { exactCopy, parseJson, patched, stableText, stringifyJson } from "../dist/json.js";

test("integers keep their digits and floats stay floats", () => {
  const text = '{"id":9007199254740993,"small":7,"large":1e+16,"part":0.1}';
  assert.deepEqual(parseJson(text), { id: 9007199254740993n, small: 7, large: 1e16, part: 0.1 });
  assert.equal(stringifyJson(parseJson(text)), text);
});

test("JSON cannot choose a prototype or say two things at once", () => {
  assert.throws(() => parseJson('{"\\u005f_proto__": {"amount": 900}}'), /__proto__/);
  assert.throws(() => parseJson('{"amount": 1, "amount": 900}'), /Duplicate/);
  assert.throws(() => patched({}, [{ op: "add", path: "/__proto__/amount", value: 900 }]), RangeError);
});

test("what JSON would change is refused by its place", () => {
  for (const value of [Number.NaN, new Date(), new Map(), () => 1, [undefined]]) {
    assert.throws(() => exactCopy({ value }, "pay"), /pay\/value/);
  }
});

test("key order does not change a call's text", () => {
  assert.equal(stableText({ b: [{ d: 1, c: 2n }], a: null }), stableText({ a: null, b: [{ c: 2, d: 1 }] }));
});

test("changes are applied to a copy", () => {
  const original = { "a/b": [1, 2], gone: true };
  const changes = [
    { op: "add", path: "/a~1b/-", value: 3 },
    { op: "replace", path: "/a~1b/0", value: 0 },
    { op: "remove", path: "/a~1b/1" },
    { op: "remove", path: "/gone" },
  ];
  assert.deepEqual(patched(original, changes), { "a/b": [0, 3] });
  assert.deepEqual(patched(original, [{ op: "replace", path: "", value: { only: 1 } }]), { only: 1 });
  assert.deepEqual(original, { "a/b": [1, 2], gone: true });
});
