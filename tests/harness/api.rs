//! A client of the HTTP API.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use super::{PATIENCE, eventually};

#[derive(Clone)]
pub struct Api {
    client: Client,
    pub port: u16,
    credential: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub async fn try_of(request: RequestBuilder) -> Option<Self> {
        let response = request.send().await.ok()?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Some(Self { status, headers, text: response.text().await.ok()? })
    }

    pub async fn of(request: RequestBuilder) -> Self {
        Self::try_of(request).await.expect("no reply")
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json()
    }

    /// Checks the shape of an error, and gives its detail.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> String {
        let body = self.json();
        assert_eq!((self.status, body["code"].as_str()), (status, Some(code)), "{body}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(body["status"], status);
        assert_eq!(self.headers.contains_key("retry-after"), matches!(status, 429 | 503));
        body["detail"].as_str().unwrap().into()
    }
}

pub fn encode(id: &str) -> String {
    utf8_percent_encode(id, NON_ALPHANUMERIC).to_string()
}

pub fn edge_path(relation: &str, actor: &str, target: &str) -> String {
    format!("/v1/{relation}/actors/{}/targets/{}", encode(actor), encode(target))
}

impl Api {
    pub fn new(port: u16) -> Self {
        // reqwest wants one even for plain HTTP.
        #[expect(deprecated, reason = "the Redis and MySQL clients use this provider too")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        Self { client, port, credential: None }
    }

    /// A client that sends this key or token.
    pub fn with(&self, credential: &str) -> Self {
        Self { credential: Some(credential.into()), ..self.clone() }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.credential.iter().fold(self.client.request(method, self.url(path)), RequestBuilder::bearer_auth)
    }

    pub async fn try_get(&self, path: &str) -> Option<Reply> {
        Reply::try_of(self.request(Method::GET, path)).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::of(self.request(Method::GET, path)).await
    }

    pub async fn put(&self, path: &str) -> Reply {
        Reply::of(self.request(Method::PUT, path)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::of(self.request(Method::DELETE, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::of(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn ready(&self) {
        eventually("ingest is ready", async || {
            self.try_get("/readyz").await.is_some_and(|reply| reply.status == 200)
        })
        .await;
    }

    pub async fn like(&self, actor: &str, target: &str) -> Value {
        self.put(&edge_path("like", actor, target)).await.ok()
    }

    pub async fn unlike(&self, actor: &str, target: &str) -> Value {
        self.delete(&edge_path("like", actor, target)).await.ok()
    }

    pub async fn like_committed(&self, actor: &str, target: &str) -> Reply {
        self.put(&format!("{}?durability=committed", edge_path("like", actor, target))).await
    }

    pub async fn write_queued(&self, linked: bool, actor: &str, target: &str) -> Reply {
        let path = format!("{}?durability=queued", edge_path("like", actor, target));
        if linked { self.put(&path).await } else { self.delete(&path).await }
    }

    /// A queued write that the cache cannot decide.
    pub async fn park(&self, linked: bool, actor: &str, target: &str) {
        let reply = self.write_queued(linked, actor, target).await;
        assert_eq!((reply.status, reply.json()), (202, json!({"linked": linked, "queued": true})));
    }

    pub async fn is_liked(&self, actor: &str, target: &str) -> bool {
        self.get(&edge_path("like", actor, target)).await.ok()["linked"].as_bool().unwrap()
    }

    pub async fn likes_of(&self, target: &str) -> i64 {
        self.count("like", "target", target).await
    }

    pub async fn count(&self, relation: &str, role: &str, id: &str) -> i64 {
        let count = self.get(&format!("/v1/{relation}/{role}s/{}", encode(id))).await.ok();
        assert_eq!(count["id"], id);
        count["count"].as_i64().unwrap()
    }

    /// Sends events of type, actor and target, in as many batches as it takes, and gives their results.
    pub async fn events<A: AsRef<str>, T: AsRef<str>>(
        &self,
        events: impl IntoIterator<Item = (&str, A, T)>,
    ) -> Vec<Value> {
        let event = |(kind, actor, target): (&str, A, T)| json!({"type": kind, "actor": actor.as_ref(), "target": target.as_ref()});
        let events: Vec<Value> = events.into_iter().map(event).collect();
        let mut results = Vec::new();
        for batch in events.chunks(1000) {
            let reply = self.post("/v1/events", json!({ "events": batch })).await.ok();
            results.extend(reply["results"].as_array().unwrap().iter().cloned());
        }
        assert_eq!(results.len(), events.len());
        results
    }

    /// One page, as times and ids, and its cursor. `list` is a path, with or without parameters.
    pub async fn page(
        &self,
        list: &str,
        limit: usize,
        cursor: Option<&str>,
    ) -> (Vec<(String, String)>, Option<String>) {
        let separator = if list.contains('?') { '&' } else { '?' };
        let cursor = cursor.map(|cursor| format!("&cursor={cursor}")).unwrap_or_default();
        let page = self.get(&format!("{list}{separator}limit={limit}{cursor}")).await.ok();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let items: Vec<_> = page["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| (text(&item["created_at"]), text(&item["id"])))
            .collect();
        assert!(items.len() <= limit);
        (items, page["next_cursor"].as_str().map(String::from))
    }

    pub async fn walk(&self, list: &str, limit: usize) -> Vec<(String, String)> {
        let (mut items, mut cursor) = self.page(list, limit, None).await;
        while let Some(next) = cursor {
            let (more, after) = self.page(list, limit, Some(&next)).await;
            items.extend(more);
            cursor = after;
        }
        items
    }

    pub async fn walk_ids(&self, list: &str, limit: usize) -> Vec<String> {
        self.walk(list, limit).await.into_iter().map(|(_, id)| id).collect()
    }

    /// Starts a purge of nodes, each as relation, role and id, and gives its path.
    pub async fn start_purge(&self, nodes: &[[&str; 3]]) -> String {
        let nodes =
            nodes.iter().map(|[relation, role, id]| json!({"relation": relation, "role": role, "id": id}));
        let reply = self.post("/v1/purges", json!({ "nodes": nodes.collect::<Vec<_>>() })).await;
        assert_eq!((reply.status, &reply.json()["state"]), (202, &json!("running")), "{}", reply.text);
        reply.headers["location"].to_str().unwrap().into()
    }

    /// Waits until the purge is done, and gives how many edges it removed.
    pub async fn purged(&self, path: &str) -> i64 {
        eventually("the purge is done", async || self.get(path).await.json()["state"] == "done").await;
        self.get(path).await.ok()["removed"].as_i64().unwrap()
    }

    /// The sum of the series whose name and labels start like this.
    pub async fn metric(&self, series: &str) -> f64 {
        let text = self.get("/metrics").await.text;
        let lines = text.lines().filter(|line| line.starts_with(series));
        let values: Vec<f64> = lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
        assert!(!values.is_empty(), "no series {series} in:\n{text}");
        values.iter().sum()
    }
}
