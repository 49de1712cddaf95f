CREATE TABLE `likestream_change_log` (
  `singleton` int NOT NULL,
  `head` bigint NOT NULL COMMENT 'the last position given out',
  `pruned_through` bigint NOT NULL,
  `wanted_at` bigint NOT NULL COMMENT 'when a consumer with a retention was last seen',
  PRIMARY KEY (`singleton`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO likestream_change_log VALUES ('1', '1798320388054629', '1798320387862139', '1798320387862139');
CREATE TABLE `likestream_changes` (
  `position` bigint NOT NULL COMMENT 'rising, and not before the time of the commit',
  `relation` varchar(32) COLLATE utf8mb4_bin NOT NULL,
  `actor` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `target` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `stamp` bigint NOT NULL COMMENT 'the time of the click; negative for an unlink',
  PRIMARY KEY (`position`),
  KEY `by_relation` (`relation`,`position`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO likestream_changes VALUES ('1798320388024729', 'like', 'ann', '17', '1798320388000004');
INSERT INTO likestream_changes VALUES ('1798320388024730', 'like', 'ann', '18', '1798320388000005');
INSERT INTO likestream_changes VALUES ('1798320388024731', 'like', 'bo', '17', '1798320388003425');
INSERT INTO likestream_changes VALUES ('1798320388024732', 'like', 'bo', '18', '1798320388003426');
INSERT INTO likestream_changes VALUES ('1798320388024733', 'follow', 'ann', 'bo', '1798320388006749');
INSERT INTO likestream_changes VALUES ('1798320388024734', 'follow', 'ann', 'gone', '1798320388015163');
INSERT INTO likestream_changes VALUES ('1798320388035649', 'like', 'gone', '17', '1798320388010004');
INSERT INTO likestream_changes VALUES ('1798320388035650', 'like', 'gone', '18', '1798320388010005');
INSERT INTO likestream_changes VALUES ('1798320388035651', 'like', '=1+1', '17', '1798320388019958');
INSERT INTO likestream_changes VALUES ('1798320388035652', 'like', '=1+1', '18', '1798320388019959');
INSERT INTO likestream_changes VALUES ('1798320388035653', 'follow', 'ann', '=1+1', '1798320388022814');
INSERT INTO likestream_changes VALUES ('1798320388035654', 'follow', 'ann', 'é 👍', '1798320388031179');
INSERT INTO likestream_changes VALUES ('1798320388043791', 'like', 'é 👍', '17', '1798320388025724');
INSERT INTO likestream_changes VALUES ('1798320388043792', 'like', 'é 👍', '18', '1798320388025725');
INSERT INTO likestream_changes VALUES ('1798320388054624', 'like', 'a,"b"', '17', '1798320388034614');
INSERT INTO likestream_changes VALUES ('1798320388054625', 'like', 'a,"b"', '18', '1798320388034615');
INSERT INTO likestream_changes VALUES ('1798320388054626', 'follow', 'ann', 'a,"b"', '1798320388039040');
INSERT INTO likestream_changes VALUES ('1798320388054627', 'like', '007', '17', '1798320388042188');
INSERT INTO likestream_changes VALUES ('1798320388054628', 'like', '007', '18', '1798320388042189');
INSERT INTO likestream_changes VALUES ('1798320388054629', 'follow', 'ann', '007', '1798320388044906');
CREATE TABLE `likestream_counts` (
  `relation` varchar(32) COLLATE utf8mb4_bin NOT NULL,
  `role` varchar(6) COLLATE utf8mb4_bin NOT NULL COMMENT 'actor or target',
  `id` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `count` bigint NOT NULL COMMENT 'no row means 0',
  PRIMARY KEY (`relation`,`role`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO likestream_counts VALUES ('follow', 'actor', 'ann', '6');
INSERT INTO likestream_counts VALUES ('follow', 'target', '007', '1');
INSERT INTO likestream_counts VALUES ('follow', 'target', '=1+1', '1');
INSERT INTO likestream_counts VALUES ('follow', 'target', 'a,"b"', '1');
INSERT INTO likestream_counts VALUES ('follow', 'target', 'bo', '1');
INSERT INTO likestream_counts VALUES ('follow', 'target', 'gone', '1');
INSERT INTO likestream_counts VALUES ('follow', 'target', 'é 👍', '1');
INSERT INTO likestream_counts VALUES ('like', 'actor', '007', '2');
INSERT INTO likestream_counts VALUES ('like', 'actor', '=1+1', '2');
INSERT INTO likestream_counts VALUES ('like', 'actor', 'a,"b"', '2');
INSERT INTO likestream_counts VALUES ('like', 'actor', 'ann', '2');
INSERT INTO likestream_counts VALUES ('like', 'actor', 'bo', '2');
INSERT INTO likestream_counts VALUES ('like', 'actor', 'gone', '2');
INSERT INTO likestream_counts VALUES ('like', 'actor', 'old', '1');
INSERT INTO likestream_counts VALUES ('like', 'actor', 'older', '1');
INSERT INTO likestream_counts VALUES ('like', 'actor', 'é 👍', '2');
INSERT INTO likestream_counts VALUES ('like', 'target', '17', '9');
INSERT INTO likestream_counts VALUES ('like', 'target', '18', '7');
CREATE TABLE `likestream_database` (
  `singleton` int NOT NULL,
  `id` char(32) COLLATE utf8mb4_bin NOT NULL COMMENT 'tells this database from others that use the same Redis',
  `prefix` varchar(64) COLLATE utf8mb4_bin DEFAULT NULL COMMENT 'of the Redis keys, from the first start on',
  `recovery_wanted` tinyint(1) NOT NULL DEFAULT '0',
  `recount_wanted` tinyint(1) NOT NULL DEFAULT '0',
  PRIMARY KEY (`singleton`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO likestream_database VALUES ('1', 'd1d9e23b7a07e2b9e73c0ce9b5428bce', 'ls', '0', '0');
CREATE TABLE `likestream_dead_letters` (
  `partition_id` int NOT NULL,
  `entry_id` varchar(41) COLLATE utf8mb4_bin NOT NULL,
  `reason` varchar(500) COLLATE utf8mb4_bin NOT NULL,
  `payload` longblob NOT NULL,
  `found_at` datetime(6) NOT NULL COMMENT 'UTC',
  PRIMARY KEY (`partition_id`,`entry_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO likestream_dead_letters VALUES ('0', '1798320388051-0', 'cannot be decoded: it is not an array that starts with a format version', 0x6E6F7420616E20656E747279, '2026-12-26 21:26:28.070824');
CREATE TABLE `likestream_edges` (
  `relation` varchar(32) COLLATE utf8mb4_bin NOT NULL,
  `actor` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `target` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `created_at` datetime(6) NOT NULL COMMENT 'UTC',
  PRIMARY KEY (`relation`,`actor`,`target`),
  KEY `by_actor` (`relation`,`actor`,`created_at`,`target`),
  KEY `by_target` (`relation`,`target`,`created_at`,`actor`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO likestream_edges VALUES ('follow', 'ann', 'bo', '2026-12-26 21:26:28.006749');
INSERT INTO likestream_edges VALUES ('follow', 'ann', 'gone', '2026-12-26 21:26:28.015163');
INSERT INTO likestream_edges VALUES ('follow', 'ann', '=1+1', '2026-12-26 21:26:28.022814');
INSERT INTO likestream_edges VALUES ('follow', 'ann', 'é 👍', '2026-12-26 21:26:28.031179');
INSERT INTO likestream_edges VALUES ('follow', 'ann', 'a,"b"', '2026-12-26 21:26:28.039040');
INSERT INTO likestream_edges VALUES ('follow', 'ann', '007', '2026-12-26 21:26:28.044906');
INSERT INTO likestream_edges VALUES ('like', '007', '17', '2026-12-26 21:26:28.042188');
INSERT INTO likestream_edges VALUES ('like', '007', '18', '2026-12-26 21:26:28.042189');
INSERT INTO likestream_edges VALUES ('like', '=1+1', '17', '2026-12-26 21:26:28.019958');
INSERT INTO likestream_edges VALUES ('like', '=1+1', '18', '2026-12-26 21:26:28.019959');
INSERT INTO likestream_edges VALUES ('like', 'a,"b"', '17', '2026-12-26 21:26:28.034614');
INSERT INTO likestream_edges VALUES ('like', 'a,"b"', '18', '2026-12-26 21:26:28.034615');
INSERT INTO likestream_edges VALUES ('like', 'ann', '17', '2026-12-26 21:26:28.000004');
INSERT INTO likestream_edges VALUES ('like', 'ann', '18', '2026-12-26 21:26:28.000005');
INSERT INTO likestream_edges VALUES ('like', 'bo', '17', '2026-12-26 21:26:28.003425');
INSERT INTO likestream_edges VALUES ('like', 'bo', '18', '2026-12-26 21:26:28.003426');
INSERT INTO likestream_edges VALUES ('like', 'gone', '17', '2026-12-26 21:26:28.010004');
INSERT INTO likestream_edges VALUES ('like', 'gone', '18', '2026-12-26 21:26:28.010005');
INSERT INTO likestream_edges VALUES ('like', 'old', '17', '2019-05-06 07:08:09.123456');
INSERT INTO likestream_edges VALUES ('like', 'older', '17', '2018-01-01 00:00:00.000000');
INSERT INTO likestream_edges VALUES ('like', 'é 👍', '17', '2026-12-26 21:26:28.025724');
INSERT INTO likestream_edges VALUES ('like', 'é 👍', '18', '2026-12-26 21:26:28.025725');
CREATE TABLE `likestream_imports` (
  `relation` varchar(32) COLLATE utf8mb4_bin NOT NULL,
  `token` char(32) COLLATE utf8mb4_bin DEFAULT NULL COMMENT 'of the import that is writing; the relation is closed while there is one',
  `latest` bigint NOT NULL COMMENT 'the latest time ever imported, which new stamps must be above',
  PRIMARY KEY (`relation`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO likestream_imports VALUES ('like', NULL, '1557126489123456');
CREATE TABLE `likestream_job_nodes` (
  `job` char(32) COLLATE utf8mb4_bin NOT NULL,
  `relation` varchar(32) COLLATE utf8mb4_bin NOT NULL,
  `role` varchar(6) COLLATE utf8mb4_bin NOT NULL,
  `id` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `remaining` bigint DEFAULT NULL COMMENT 'edges, when they were last counted',
  PRIMARY KEY (`job`,`relation`,`role`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO likestream_job_nodes VALUES ('ffcb8c9cd0428dd2ca7a5a3083710202', 'follow', 'target', 'gone', NULL);
INSERT INTO likestream_job_nodes VALUES ('ffcb8c9cd0428dd2ca7a5a3083710202', 'like', 'actor', 'gone', NULL);
CREATE TABLE `likestream_jobs` (
  `id` char(32) COLLATE utf8mb4_bin NOT NULL,
  `cutoff` bigint NOT NULL COMMENT 'the purge removes edges up to this time',
  `max_backlog` bigint NOT NULL,
  `max_pinned` bigint NOT NULL,
  `removed` bigint NOT NULL DEFAULT '0',
  `finished_at` bigint DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_state` (`finished_at`,`cutoff`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO likestream_jobs VALUES ('ffcb8c9cd0428dd2ca7a5a3083710202', '1798320388113500', '500000', '1500000', '0', NULL);
CREATE TABLE `likestream_migrations` (
  `version` bigint NOT NULL,
  `description` text NOT NULL,
  `installed_on` timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
  `success` tinyint(1) NOT NULL,
  `checksum` blob NOT NULL,
  `execution_time` bigint NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO likestream_migrations VALUES ('1', 'edges and counts', '2026-12-26 21:26:27', '1', 0xC4D80926CBCCB96E78494C9919E7F1A9C9D1D5E13BA4DF6BD86737B04F722E25DB3867867FA71134D28D75F1FC0A3176, '47957265');
INSERT INTO likestream_migrations VALUES ('2', 'imports', '2026-12-26 21:26:27', '1', 0x9A8752DB32388AF7A463AE3E258B78A87CB3F61826F7CE4992454F2BB68CE60EA88E156FD6A2CC2A587E92E3E29E14C7, '9076889');
INSERT INTO likestream_migrations VALUES ('3', 'changes and jobs', '2026-12-26 21:26:27', '1', 0xE7C9F1523C42EA785E5585B18A3754B37E0D60B5B16BABE5E497B6E08670DCECD124665DBE756D2106A9E07906340BB2, '42009165');
CREATE TABLE `likestream_partitions` (
  `id` int NOT NULL,
  `checkpoint` bigint NOT NULL DEFAULT '0',
  `generation` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO likestream_partitions VALUES ('0', '0', '2');
INSERT INTO likestream_partitions VALUES ('1', '1798320388034615', '2');
INSERT INTO likestream_partitions VALUES ('2', '0', '2');
INSERT INTO likestream_partitions VALUES ('3', '1798320388044906', '2');
INSERT INTO likestream_partitions VALUES ('4', '1798320388019959', '2');
INSERT INTO likestream_partitions VALUES ('5', '1798320388010005', '2');
INSERT INTO likestream_partitions VALUES ('6', '1798320388042189', '2');
INSERT INTO likestream_partitions VALUES ('7', '0', '2');
