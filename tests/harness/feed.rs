//! A reader of the change feed that replays what it hears.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Api, Reply};

#[derive(Default)]
pub struct Reader {
    pub cursor: Option<String>,
    pairs: BTreeSet<String>,
    pub heard: usize,
}

impl Reader {
    pub fn path(&self, parameters: &str) -> String {
        let cursor = self.cursor.as_ref().map(|cursor| format!("&cursor={cursor}")).unwrap_or_default();
        format!("/v1/changes?{parameters}{cursor}")
    }

    /// Gives each change as "+relation actor target", or with a minus. None may repeat its pair's state.
    pub fn hear(&mut self, reply: &Reply) -> Vec<String> {
        let page = reply.ok();
        self.cursor = Some(page["next_cursor"].as_str().unwrap().into());
        let change = |item: &Value| {
            let pair = ["relation", "actor", "target"].map(|field| item[field].as_str().unwrap()).join(" ");
            let linked = item["linked"].as_bool().unwrap();
            let is_news = if linked { self.pairs.insert(pair.clone()) } else { self.pairs.remove(&pair) };
            assert!(is_news, "{item} repeats the state before it");
            self.heard += 1;
            format!("{}{pair}", if linked { '+' } else { '-' })
        };
        page["items"].as_array().unwrap().iter().map(change).collect()
    }

    pub async fn read(&mut self, api: &Api, parameters: &str) -> Vec<String> {
        self.hear(&api.get(&self.path(parameters)).await)
    }

    /// Reads to the end, and gives the pairs as `Database::edges` does.
    pub async fn replay(&mut self, api: &Api) -> Vec<String> {
        while !self.read(api, "limit=1000").await.is_empty() {}
        self.pairs.iter().cloned().collect()
    }
}
