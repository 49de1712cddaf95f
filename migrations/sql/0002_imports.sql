CREATE TABLE IF NOT EXISTS likestream_imports (
  relation VARCHAR(32) NOT NULL PRIMARY KEY,
  token    CHAR(32)    NULL     COMMENT 'of the import that is writing; the relation is closed while there is one',
  latest   BIGINT      NOT NULL COMMENT 'the latest time ever imported, which new stamps must be above'
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
