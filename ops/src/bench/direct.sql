-- The baseline `direct`: a whole transaction in one round trip, with the hot row locked last.
CREATE PROCEDURE set_like(
  the_actor  VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  the_target VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  linked     BOOLEAN
)
BEGIN
  DECLARE delta INT;
  START TRANSACTION;
  IF linked THEN
    INSERT IGNORE INTO likestream_edges VALUES ('like', the_actor, the_target, UTC_TIMESTAMP(6));
    SET delta = ROW_COUNT();
  ELSE
    DELETE FROM likestream_edges WHERE relation = 'like' AND actor = the_actor AND target = the_target;
    SET delta = -ROW_COUNT();
  END IF;
  IF delta <> 0 THEN
    INSERT INTO likestream_counts VALUES ('like', 'target', the_target, delta)
      ON DUPLICATE KEY UPDATE count = count + delta;
  END IF;
  COMMIT;
  SELECT CAST(delta AS SIGNED);
END
