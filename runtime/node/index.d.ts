/// <reference lib="esnext.disposable" />

/** A policy, an engine, and the budgets that its sessions share. Make one and share it. */
export class Runtime {
  /** Returns at once. The engine starts in the background, and what needs it waits. */
  constructor(options?: RuntimeOptions);
  readonly policy: Policy;
  /** Waits for the engine, and rejects if it cannot start. Calling this is optional. */
  ready(): Promise<this>;
  /** Runs one script in a fresh interpreter. A script's own faults are in the result. */
  run(code: string, tools?: Tools, options?: RunOptions): Promise<CellResult>;
  /** An interpreter that keeps its state. It costs nothing until its first cell. */
  session(tools?: Tools, options?: SessionOptions): Session;
  /**
   * Rebuilds a session by replay, which calls no tool. Answer the step's `pending` calls, or let
   * `session.finish()` do it. If the checkpoint was made between cells, the step has the last result.
   */
  restore(
    checkpoint: Uint8Array,
    tools?: Tools,
    options?: RestoreOptions,
  ): Promise<{ session: Session; step: Step }>;
  /** The tools under this runtime's policy. Their prompt describes its engine and packages. */
  catalog(tools?: Tools): Catalog;
  /** For a host that answers calls itself. If this throws, do not run the tool. */
  recordApproval(call: Call, approved: boolean, by: string): void;
  /** How much of the budgets is in use now. */
  stats(): RuntimeStats;
}

export interface RuntimeOptions {
  policy?: PolicySource | undefined;
  /** The built-in Python on WebAssembly, or one of this machine's in a Linux jail. */
  engine?: "wasm" | "native" | undefined;
  /** For "native": a Python 3.11 to 3.14, with its packages. The default is `python3`. */
  python?: string | URL | undefined;
  /** For "native": modules to import once, so that no session has to. */
  preload?: readonly string[] | undefined;
  /** For "wasm": folders that `pip install --target` filled with pure-Python packages. */
  packages?: readonly (string | URL)[] | undefined;
  /**
   * Takes the audit trail: a file's path, or a function that is not async. If that throws, the cell
   * does not start or the call does not leave.
   */
  audit?: string | URL | ((event: AuditEvent) => void) | undefined;
}

export interface RuntimeStats {
  liveSessions: number;
  memoryBytes: number;
  hibernations: number;
}

/** A line of the audit trail, with the names that it has in a file. */
export interface AuditEvent {
  time: string;
  event: "cell" | "call" | "restored_call" | "approval" | "outcome" | "end";
  [field: string]: unknown;
}

export interface Abortable {
  /** Stops the script and its tools. The promise rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface StartOptions extends Abortable {
  /** Becomes each call's `caller.toolId`. */
  id?: string | undefined;
}

export interface FinishOptions extends Abortable {
  /** Decides on each call that needs approval. Without it the answer is no. */
  approve?: Approver | undefined;
}

export interface CellOptions extends StartOptions, FinishOptions {}

export interface SessionOptions {
  /** How scripts call tools, in place of the catalog's. */
  convention?: Convention | undefined;
  onOutput?: OnOutput | undefined;
}

export interface RunOptions extends CellOptions, SessionOptions {}

export interface RestoreOptions extends Abortable {
  onOutput?: OnOutput | undefined;
}

export type Convention = "values" | "hosted" | "blocking";
/** Takes the text as the script prints it. It may be async. */
export type OnOutput = (stream: "stdout" | "stderr", text: string) => unknown;
/** Only `true` is a yes. `by` tells the audit trail who gave it. */
export type Decision = boolean | { approved: boolean; by: string };
export type Approver = (call: Call, context: ToolContext) => Decision | PromiseLike<Decision>;

/** One interpreter, whose variables and scratch files last from cell to cell. */
export class Session implements Disposable {
  private constructor();
  /** Runs a cell to its end, calling the tools. `tools` replaces the session's from now on. */
  run(code: string, tools?: Tools, options?: CellOptions): Promise<CellResult>;
  /** Runs `code` until it waits for tools or ends. */
  start(code: string, options?: StartOptions): Promise<Step>;
  /** Delivers any of the replies, and runs the script until it waits again or ends. */
  resume(replies?: Iterable<Reply>, options?: Abortable): Promise<Step>;
  /** As `run`, for the cell that is paused, such as after a restore. */
  finish(options?: FinishOptions): Promise<CellResult>;
  /** Runs a command in the scripts' jail and folder, under their limits. Native engine only. */
  bash(command: string, options?: Abortable): Promise<CellResult>;
  /** Replaces the tools, for calls made from then on. */
  setTools(tools: Tools): Promise<void>;
  /** Gives scripts these global variables, between cells. Values cross as tools' results do. */
  setVariables(variables: Record<string, unknown>): Promise<void>;
  /** Puts a file in the script's working folder, between cells. Text is written as UTF-8. */
  writeFile(path: string, contents: string | Uint8Array): Promise<void>;
  readFile(path: string): Promise<Uint8Array>;
  listFiles(): Promise<FileInfo[]>;
  /** Saves the session. The bytes hold the code and every tool result, unencrypted. */
  checkpoint(): Promise<Uint8Array>;
  /** What has changed since the last increment. Increments joined are a checkpoint. */
  checkpointIncrement(): Promise<Uint8Array>;
  /** Stops the cell. Its result has the limit "cancelled", and the session goes on without it. */
  cancel(): void;
  /** Stops the script and frees everything. */
  close(): void;
  [Symbol.dispose](): void;
}

export interface FileInfo {
  path: string;
  size: number;
}

/** A pause of a cell, or its end. */
export interface Step {
  /** The calls made since the last step. */
  readonly calls: Call[];
  /** Every call that has no reply yet. */
  readonly pending: Call[];
  /** Calls that need no reply any more. */
  readonly cancelled: Call[];
  /** The `performance.now()` of the script's next timer. */
  readonly deadline: number | null;
  /** Milliseconds until that timer or a call's expiry. Resume by then, even with no replies. */
  readonly timeout: number | null;
  readonly result: CellResult | null;
}

/** How a cell ended. */
export interface CellResult {
  /** What to give the model: the output and the value, and after a failure what it needs to mend it. */
  readonly text: string;
  /** The last expression as JSON data, or `null`. */
  readonly value: Json;
  readonly stdout: string;
  readonly stderr: string;
  /** 0 for success, 1 for an exception, 137 when it was killed, or the code it exited with. */
  readonly returnCode: number;
  readonly limit: Limit | null;
  /** The calls that left the sandbox, each with its `outcome`. */
  readonly calls: Call[];
  readonly usage: { cpuSeconds: number; inputBytes: number; resultBytes: number };
}

/** An integer that a `number` cannot hold exactly is a `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };
/** What ended a cell. These are the common ones. */
export type Limit = "cancelled" | "cpu" | "memory" | "calls" | "sleep" | (string & {});
export type Outcome = "ok" | "error" | "refused" | "unknown";

/** A call that has been checked against the catalog and the policy. */
export class Call {
  private constructor();
  /** The same after a restore, so it serves as an idempotency key. */
  readonly id: string;
  readonly name: string;
  readonly input: Record<string, any>;
  /** The input's text, with its key order and digits. */
  readonly inputJson: string;
  readonly caller: { type: "code_execution_20260120"; toolId: string };
  /** Get a yes before you run the tool, and answer a no with `refuse()`. */
  readonly needsApproval: boolean;
  /** The `performance.now()` at which it times out. */
  readonly expires: number | null;
  /** Only the calls of a result know. */
  readonly outcome: Outcome;
  /** Answers with a value. One that JSON cannot hold fails the call. */
  reply(value: unknown): Reply;
  /** Answers with JSON text, whose key order and digits reach the script untouched. */
  replyJson(json: string): Reply;
  /** Answers with text, which is a `str` in the script under every convention. */
  replyText(text: string): Reply;
  /** Raises `ToolError` in the script, with this text or this error's message. */
  fail(error: unknown): Reply;
  /** Raises a `ToolError` which says that approval was refused. */
  refuse(): Reply;
  /** Raises `TimeoutError` in the script. */
  timeOut(): Reply;
  /** The call as a block of Anthropic's Messages API. */
  toToolUse(): {
    type: "tool_use";
    id: string;
    name: string;
    input: Record<string, any>;
    caller: { type: "code_execution_20260120"; tool_id: string };
  };
}

/** The answer to one call. */
export class Reply {
  private constructor();
  private readonly brand: never;
  /** The id of that call. */
  readonly id: string;
}

export interface ToolContext {
  readonly call: Call;
  /** Aborted when the call times out, or the script no longer waits for it. */
  readonly signal: AbortSignal;
}

/** A schema of zod or another Standard Schema library, which gives `Output` for a valid input. */
export interface StandardSchema<Output> {
  readonly "~standard": { readonly types?: { readonly output: Output } | undefined };
}

export interface Tool<Input = any> {
  name: string;
  description?: string | undefined;
  /** A JSON Schema or a zod one. Without it the tool takes no arguments. */
  inputSchema?: StandardSchema<Input> | object | undefined;
  /** Tells the model the shape of the result, which is not checked against it. */
  outputSchema?: object | undefined;
  /** Gives a value or a `Reply`. What it throws is a `ToolError` in the script. */
  execute?(input: Input, context: ToolContext): unknown;
  /** Holds its calls for the approver, whatever the policy says. */
  needsApproval?:
    | boolean
    | ((input: NoInfer<Input>, context: ToolContext) => boolean | PromiseLike<boolean>)
    | undefined;
  /** Sample inputs, which the model sees as calls. */
  examples?: readonly object[] | undefined;
  allowedCallers?: readonly string[] | undefined;
  /** Keeps the tool out of the prompt, to be found by search. */
  deferLoading?: boolean | undefined;
  /** A hint by which a policy can select the tool. */
  readOnly?: boolean | undefined;
  /** A hint by which a policy can select the tool. */
  destructive?: boolean | undefined;
}

/** Gives its argument back. It lets TypeScript infer the input of `execute` from a zod schema. */
export function tool<Input>(
  definition: Tool<Input> & { inputSchema: StandardSchema<Input> },
): Tool<Input>;
export function tool<Input = Record<string, any>>(definition: Tool<Input>): Tool<Input>;

/** A definition in Anthropic's, OpenAI's or MCP's format. */
export type Definition = ({ name: string } | { type: string }) & Record<string, any>;
export type ToolSource = Tool | Definition | Catalog;
export type Tools = ToolSource | Iterable<ToolSource> | { tools: readonly Definition[] };

/** A definition in Anthropic's format. */
export interface ToolDefinition {
  name: string;
  description: string;
  input_schema: { type: "object"; [keyword: string]: unknown };
}

/** The tools that scripts may call. Build it once, and pass it wherever tools are taken. */
export class Catalog {
  /** Returns at once. The definitions load on first use, which rejects if one is unusable. */
  constructor(tools?: Tools, options?: CatalogOptions);
  /** A catalog from the contents of a tools file. */
  static fromJson(text: string, options?: CatalogOptions): Catalog;
  /** Loads the definitions. Calling this is optional. */
  ready(): Promise<this>;
  /** The one tool to give a model: `run_python(code)`, described by `prompt()`. */
  codeTool(api?: "anthropic"): Promise<ToolDefinition>;
  /** For Chat Completions. */
  codeTool(api: "openai"): Promise<{ type: "function"; function: FunctionDefinition }>;
  codeTool(
    api: "openai-responses",
  ): Promise<FunctionDefinition & { type: "function"; strict: false }>;
  /** What a model needs to write scripts: the rules and the tools that are not deferred. */
  prompt(): Promise<string>;
  /** The tools as a stub file. */
  pyi(): Promise<string>;
  /** The best tools, deferred or not, for plain words or a regular expression. */
  search(query: string, options?: SearchOptions): Promise<Hit[]>;
  tools(): Promise<ToolDefinition[]>;
  get(name: string): Promise<ToolDefinition | undefined>;
  /** Schemas that are enforced only in part, and why. */
  warnings(): Promise<string[]>;
  /** By name, a JSON Schema of what each tool with no output schema has returned so far. */
  outputSchemas(): Promise<Record<string, object>>;
}

export interface FunctionDefinition {
  name: string;
  description: string;
  parameters: Record<string, unknown>;
}

export interface CatalogOptions {
  /** Answers the calls of tools that have no `execute`. */
  handler?: Handler | undefined;
  convention?: Convention | undefined;
  /** Drops the tools that it denies, and puts its limits in the prompt. */
  policy?: PolicySource | undefined;
  /** Replaces BM25. */
  ranker?: Ranker | undefined;
  /** Merges the ranker's order with BM25's instead. */
  fuse?: boolean | undefined;
}

/** Gives a value or a `Reply`. */
export type Handler = (call: Call, context: ToolContext) => unknown;
/** Gives names, best first. */
export type Ranker = (
  query: string,
  tools: ToolDefinition[],
) => Iterable<string> | PromiseLike<Iterable<string>>;

export interface SearchOptions {
  /** The default is 5. */
  limit?: number | undefined;
  regex?: boolean | undefined;
}

export interface Hit {
  name: string;
  /** What scripts call it, unless they cannot. */
  pythonName: string | null;
  /** Its signature, documentation and examples, to show a model. */
  definition: string;
}

/** What scripts may use, and which tools they may call. */
export class Policy {
  constructor(source?: PolicySource);
  /** Reads the text of a policy file. */
  static fromToml(text: string): Policy;
  readonly limits: Limits;
  /** A file that gives this policy, with every limit and rule written out. */
  toToml(): string;
}

/** A string is a preset's name or a file's path. */
export type PolicySource = string | URL | Policy | PolicySettings;

/** A policy file as an object, with its keys in camelCase. */
export interface PolicySettings {
  extends?: PolicySource | undefined;
  limits?: Partial<Limits> | undefined;
  rules?: readonly Rule[] | undefined;
}

export interface Limits {
  cpuSeconds: number;
  sleepSeconds: number;
  calls: number;
  callsInFlight: number;
  codeKib: number;
  outputKib: number;
  totalInputMib: number;
  callSeconds: number;
  inputMib: number;
  resultMib: number;
  memoryMib: number;
  scratchMib: number;
  processes: number;
  journalMib: number;
  replaySeconds: number;
  tools: number;
  liveSessions: number;
  runtimeMemoryMib: number;
  busyWaitSeconds: number;
}

/** For each setting, the last rule that selects a tool and states that setting wins. */
export interface Rule {
  /** Glob patterns for the whole name. */
  tools?: string | readonly string[];
  hints?: { readOnly?: boolean; destructive?: boolean };
  allow?: boolean;
  needsApproval?: boolean;
  maxCalls?: number;
}

/** Describes a checkpoint without running anything in it. */
export function inspect(checkpoint: Uint8Array): Promise<CheckpointInfo>;

export interface CheckpointInfo {
  format: number;
  image: string;
  engine: "wasm" | "native";
  convention: Convention;
  files: string[];
  packages: string[];
  cells: {
    id: string;
    code: string;
    /** The tool of each call, in order. */
    calls: string[];
    replies: number;
    resultBytes: number;
    /** `null` while it is paused. */
    returnCode: number | null;
    isCommand: boolean;
  }[];
}

/** Turns a tool set of the Vercel AI SDK into one tool, whose scripts call those tools. */
export function aiCodeTool(
  toolSet: Record<string, object>,
  options?: AiCodeToolOptions,
): Promise<AiCodeTool>;

export interface AiCodeToolOptions {
  /** The default has the default policy, on the wasm engine. */
  runtime?: Runtime | undefined;
  /** Decides on the calls that `needsApproval` or the policy holds. Without it the answer is no. */
  approve?: Approver | undefined;
  /** Runs every script in one session. Then make a tool for each conversation, and close it. */
  keepVariables?: boolean | undefined;
  onOutput?: OnOutput | undefined;
}

/** A Standard Schema, as the SDK wants it. */
interface AiSchema<Output> {
  readonly "~standard": {
    readonly version: 1;
    readonly vendor: string;
    readonly validate: (input: unknown) => { value: Output } | { issues: { message: string }[] };
    readonly jsonSchema: Record<"input" | "output", () => Record<string, unknown>>;
    readonly types?: { input: unknown; output: Output };
  };
}

export interface AiCodeTool {
  description: string;
  inputSchema: AiSchema<{ code: string }>;
  /** Never set. Its type lets `ai` 7 take an entry for this tool in `toolsContext`. */
  contextSchema?: AiSchema<Record<string, unknown> | undefined>;
  /** Gives the result's `text`. */
  execute(
    input: { code: string },
    options?: { toolCallId?: string; abortSignal?: AbortSignal },
  ): Promise<string>;
  /** Frees the session of `keepVariables`. */
  close(): void;
}

/** The base of toolcell's errors. A script's own faults are in its result. */
export class ToolcellError extends Error {}
/** A line of the audit trail was not written, so what it records was not done. */
export class AuditError extends ToolcellError {}
/** The runtime's budget of sessions or memory stayed full. Nothing is lost: try again. */
export class Busy extends ToolcellError {}
/** The session is closed, already runs a cell, has none to resume, or has no bash. */
export class SessionError extends ToolcellError {}
/** A session cannot be saved or restored. */
export class CheckpointError extends ToolcellError {}
/** The script did not do on replay what it did when it was recorded. */
export class Diverged extends CheckpointError {}
/** The session goes on, but has outgrown what the policy lets a checkpoint hold. */
export class JournalFull extends CheckpointError {}
/** A tool or a definition is unusable. */
export class CatalogError extends ToolcellError {}
/** A policy cannot be read, or a limit is out of range. */
export class PolicyError extends ToolcellError {}
/** A query or a pattern is invalid, or the ranker failed. */
export class SearchError extends ToolcellError {}
/** A scratch file cannot be read or written. */
export class FileError extends ToolcellError {}

// Without this, a declaration file exports everything in it.
export {};
