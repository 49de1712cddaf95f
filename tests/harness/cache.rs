//! Looking into Redis, and meddling with it.

use redis::{FromRedisValue, InfoDict};

pub struct Cache {
    client: redis::Client,
}

impl Cache {
    pub fn new(port: u16) -> Self {
        Self { client: redis::Client::open(format!("redis://127.0.0.1:{port}")).unwrap() }
    }

    pub async fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> T {
        let config =
            redis::AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
        let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await.unwrap();
        command.query_async(&mut connection).await.unwrap()
    }

    pub async fn call<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.query(redis::cmd(words[0]).arg(&words[1..])).await
    }

    pub async fn info(&self, field: &str) -> i64 {
        self.call::<InfoDict>(&["INFO"]).await.get(field).unwrap()
    }

    pub async fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys: Vec<String> = self.call(&["KEYS", pattern]).await;
        keys.sort();
        keys
    }

    /// The one key that matches.
    pub async fn key(&self, pattern: &str) -> String {
        let keys = self.keys(pattern).await;
        assert_eq!(keys.len(), 1, "{pattern}: {keys:?}");
        keys[0].clone()
    }

    pub async fn streams(&self) -> Vec<String> {
        self.keys("*}:events").await
    }

    /// The first stream that has entries.
    pub async fn busy_stream(&self) -> String {
        for stream in self.streams().await {
            if self.call::<i64>(&["XLEN", &stream]).await > 0 {
                return stream;
            }
        }
        panic!("every stream is empty");
    }

    pub async fn append(&self, stream: &str, payload: &[u8]) {
        self.query::<()>(redis::cmd("XADD").arg(stream).arg("*").arg("e").arg(payload)).await;
    }

    async fn sum(&self, pattern: &str, command: &str, more: &[&str]) -> i64 {
        self.call(&[&["EVAL", include_str!("sum.lua"), "0", pattern, command], more].concat()).await
    }

    pub async fn backlog(&self) -> i64 {
        self.sum("*}:events", "XLEN", &[]).await
    }

    pub async fn pending(&self) -> i64 {
        self.sum("*}:events", "XPENDING", &["mysql"]).await
    }

    pub async fn pinned(&self) -> i64 {
        self.sum("*}:pinned", "ZCARD", &[]).await
    }

    /// The generation, if every partition is open in it on this run of the server.
    pub async fn open_generation(&self) -> Option<i64> {
        let server: String = self.call::<InfoDict>(&["INFO"]).await.get("master_replid")?;
        let mut generation = None;
        for meta in self.keys("*}:meta").await {
            let (state, its_server, its_generation): (Option<String>, Option<String>, Option<i64>) =
                self.call(&["HMGET", &meta, "state", "server", "generation"]).await;
            if state? != "open" || its_server? != server {
                return None;
            }
            generation = its_generation;
        }
        generation
    }

    /// Deletes a share of the keys that `volatile-lru` may evict, and says how many.
    pub async fn evict(&self, share: f64, seed: u32) -> i64 {
        self.evict_matching("*", share, seed).await
    }

    pub async fn evict_matching(&self, pattern: &str, share: f64, seed: u32) -> i64 {
        self.call(&[
            "EVAL",
            include_str!("evict.lua"),
            "0",
            pattern,
            &share.to_string(),
            &(seed >> 1).to_string(),
        ])
        .await
    }
}
