-- MySQL commits each CREATE by itself, so every statement is safe to run again.
-- Ids are utf8mb4_bin: shown as text, compared and ordered byte for byte.

CREATE TABLE IF NOT EXISTS likestream_edges (
  relation   VARCHAR(32)  NOT NULL,
  actor      VARCHAR(255) NOT NULL,
  target     VARCHAR(255) NOT NULL,
  created_at DATETIME(6)  NOT NULL COMMENT 'UTC',
  PRIMARY KEY (relation, actor, target),
  KEY by_actor (relation, actor, created_at, target),
  KEY by_target (relation, target, created_at, actor)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS likestream_counts (
  relation VARCHAR(32)  NOT NULL,
  role     VARCHAR(6)   NOT NULL COMMENT 'actor or target',
  id       VARCHAR(255) NOT NULL,
  count    BIGINT       NOT NULL COMMENT 'no row means 0',
  PRIMARY KEY (relation, role, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS likestream_database (
  singleton       INT         NOT NULL PRIMARY KEY,
  id              CHAR(32)    NOT NULL COMMENT 'tells this database from others that use the same Redis',
  prefix          VARCHAR(64) NULL     COMMENT 'of the Redis keys, from the first start on',
  recovery_wanted BOOLEAN     NOT NULL DEFAULT FALSE,
  recount_wanted  BOOLEAN     NOT NULL DEFAULT FALSE
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS likestream_dead_letters (
  partition_id INT          NOT NULL,
  entry_id     VARCHAR(41)  NOT NULL,
  reason       VARCHAR(500) NOT NULL,
  payload      LONGBLOB     NOT NULL,
  found_at     DATETIME(6)  NOT NULL COMMENT 'UTC',
  PRIMARY KEY (partition_id, entry_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- A dump restores tables in name order. This one must sort last, because a
-- checkpoint that went back is what tells consumers that a restore took place.
CREATE TABLE IF NOT EXISTS likestream_partitions (
  id         INT    NOT NULL PRIMARY KEY,
  checkpoint BIGINT NOT NULL DEFAULT 0,
  generation BIGINT NOT NULL DEFAULT 0
) ENGINE = InnoDB;
