interface Login {
  token?: string;
  /** Called when there is no token, and when the token expires. Nothing means a visitor. */
  getToken?: () => Promise<string | undefined> | string | undefined;
  /** Only for an open service, which needs no token. */
  actor?: string;
}

type Call = [method: string, path: string, body?: object];

interface Problem {
  status: number;
  code: string;
  detail: string;
}

interface Window {
  likestream: { signIn(login?: Login): void; refresh(): void };
}

interface Status {
  backlog: number;
  queued: number;
  dead_letters: number | null;
  entries_committed: number;
  rows_written: number;
  commit_lag_ms: number;
  consumers: string[];
  problems: string[];
  partitions: {
    partition: number;
    state: string;
    backlog: number;
    pending: number;
    oldest_age_ms: number | null;
    consumers: number;
    last_commit: string | null;
    last_error: string | null;
  }[];
}
