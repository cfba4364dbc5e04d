import { parseJson } from "secondkey-client";
import { ProofVerifier } from "secondkey-client/proofs";

const [workspace, proof, args] = parseJson(process.argv[2]);
const right = { url: process.env.SECONDKEY_URL, workspace, destination: "payments" };
const check = (options, ...given) =>
  new ProofVerifier({ ...right, ...options }).verify(...given).then(
    (ok) => ok.approvers,
    (error) => error.code,
  );
console.log(
  JSON.stringify(
    await Promise.all([
      check({}, proof, "refund", args),
      check({}, undefined, "refund", args),
      check({}, proof, "refund", { ...args, id: args.id - 1n }),
      check({}, proof, "charge", args),
      check({}, `${proof.slice(0, -6)}AAAAAA`, "refund", args),
      check({}, proof, "refund", args, new Date(Date.now() + 3600000)),
      check({ destination: "mail" }, proof, "refund", args),
      check({ workspace: "other" }, proof, "refund", args),
    ]),
  ),
);
