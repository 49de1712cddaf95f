-- Times in these tables are microseconds since 1970.

-- The feed is on while this table has its row. Writers lock the row, so positions are in commit order.
CREATE TABLE IF NOT EXISTS likestream_change_log (
  singleton      INT    NOT NULL PRIMARY KEY,
  head           BIGINT NOT NULL COMMENT 'the last position given out',
  pruned_through BIGINT NOT NULL,
  wanted_at      BIGINT NOT NULL COMMENT 'when a consumer with a retention was last seen'
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS likestream_changes (
  position BIGINT       NOT NULL PRIMARY KEY COMMENT 'rising, and not before the time of the commit',
  relation VARCHAR(32)  NOT NULL,
  actor    VARCHAR(255) NOT NULL,
  target   VARCHAR(255) NOT NULL,
  stamp    BIGINT       NOT NULL COMMENT 'the time of the click; negative for an unlink',
  KEY by_relation (relation, position)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS likestream_jobs (
  id          CHAR(32) NOT NULL PRIMARY KEY,
  cutoff      BIGINT   NOT NULL COMMENT 'the purge removes edges up to this time',
  max_backlog BIGINT   NOT NULL,
  max_pinned  BIGINT   NOT NULL,
  removed     BIGINT   NOT NULL DEFAULT 0,
  finished_at BIGINT   NULL,
  KEY by_state (finished_at, cutoff)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- A node's row goes with its last edge.
CREATE TABLE IF NOT EXISTS likestream_job_nodes (
  job       CHAR(32)     NOT NULL,
  relation  VARCHAR(32)  NOT NULL,
  role      VARCHAR(6)   NOT NULL,
  id        VARCHAR(255) NOT NULL,
  remaining BIGINT       NULL COMMENT 'edges, when they were last counted',
  PRIMARY KEY (job, relation, role, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
