// The native module, whose source is in ../src. Nothing here is public.

import type { Limit, Outcome } from "../index.js";

export type ReplyKind = "json" | "text" | "failed" | "unwritable" | "refused" | "timedOut";
export type CallList = "calls" | "pending" | "cancelled" | "made";
export type Action = "ask" | "start" | "stop" | "expire";

export type CallRow = [
  id: string,
  name: string,
  toolId: string,
  needsApproval: boolean,
  expiresInMs: number | null,
  outcome: Outcome,
  smallInputJson: string | null,
];
export type ResultRow = [
  stdout: string,
  stderr: string,
  returnCode: number,
  limit: Limit | null,
  text: string,
  valueJson: string | null,
  cpuSeconds: number,
  inputBytes: number,
  resultBytes: number,
];
export type Progress = [actions: [Action, CallRow][], timeoutMs: number | null, hasEnded: boolean];

export class EventLoop {
  constructor(
    wake: (token: number) => void,
    ask: (asked: [question: number, callback: number, argument: string]) => void,
  );
  answer(question: number, isError: boolean, text: string): void;
}

export interface Operation<Output> {
  poll(eventLoop: EventLoop, token: number): [Output] | null;
  abandon(): void;
}

export class Bytes {
  push(piece: Uint8Array): void;
  pushText(piece: string): void;
  clear(): void;
}

export interface Call {
  input(): string;
  reply(kind: ReplyKind, text: string): Reply;
  replyLarge(kind: ReplyKind, text: Bytes): Operation<Reply>;
}

export interface Reply {
  reportSize(): void;
}

export interface Step {
  times(): [deadlineInMs: number | null, wakeInMs: number | null];
  hasEnded(): boolean;
  result(): string | null;
  rows(list: CallList): string;
  call(list: CallList, index: number): Call;
}

export class Driver {
  constructor(session: Session, step: Step);
  advance(session: Session, eventLoop: EventLoop, token: number): string;
  takeEnding(): Step;
  call(id: string): Call;
  hold(id: string): boolean;
  decide(id: string, approved: boolean, by: string): void;
  reply(id: string, kind: ReplyKind, text: string): void;
  deliver(reply: Reply): void;
  wake(): void;
  abandon(): void;
}

export interface Session {
  start(code: string, id: string | undefined): Operation<Step>;
  bash(command: string): Operation<Step>;
  resume(replies: Reply[]): Operation<Step>;
  collectOutput(): void;
  takeOutput(eventLoop: EventLoop, token: number): [isStderr: boolean, text: string][];
  setTools(tools: Catalog): void;
  cancel(): void;
  close(): void;
  setVariables(json: string): Operation<void>;
  writeFile(path: string, contents: Bytes): Operation<void>;
  readFile(path: string): Operation<Uint8Array>;
  listFiles(): Operation<string>;
  checkpoint(isIncrement: boolean): Operation<Uint8Array>;
}

export interface Runtime {
  catalog(tools: Catalog): Catalog;
  session(tools: Catalog): Session;
  restore(checkpoint: Bytes, tools: Catalog): Operation<[Session, Step]>;
  recordApproval(id: string, name: string, approved: boolean, by: string): void;
  stats(): [liveSessions: number, memoryBytes: number, hibernations: number];
}

export interface RuntimeSettings {
  engine: string;
  python: string | undefined;
  preload: string[];
  packages: string[];
  auditFile: string | undefined;
  auditCallback: number | undefined;
}

export interface Policy {
  withChanges(json: string): Policy;
  toToml(): string;
  limits(): string;
}

/** Its operations give JSON. */
export interface Catalog {
  withConvention(convention: string): Catalog;
  withPolicy(policy: Policy): Catalog;
  withNewShapes(isBrief: boolean): Catalog;
  withRanker(eventLoop: EventLoop, callback: number, fuse: boolean): Catalog;
  has(name: string): boolean;
  definition(name: string): string;
  search(query: string, limit: number, regex: boolean): Operation<string>;
  tools(): Operation<string>;
  codeTool(): Operation<string>;
  prompt(): Operation<string>;
  pyi(): Operation<string>;
  warnings(): Operation<string>;
  outputSchemas(): Operation<string>;
}

export function startRuntime(
  policy: Policy,
  settings: RuntimeSettings,
  eventLoop: EventLoop,
): Operation<Runtime>;
export function inspect(checkpoint: Bytes): Operation<string>;
export function loadPolicy(nameOrPath: string): Policy;
export function policyWarning(nameOrPath: string): string | null;
export function parsePolicy(text: string): Policy;
export function parseCatalog(json: string): Operation<Catalog>;
export function mergeCatalogs(parts: Catalog[]): Operation<Catalog>;
export function lookBeside(module: string): void;
export function precompile(folder: string): void;
