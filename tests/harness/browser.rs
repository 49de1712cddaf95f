//! A tab of real Chromium. See `browser.js`. Selectors are Playwright's, which see into shadow roots.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::Service;
use super::site::start_script;

pub struct Browser {
    driver: Service,
    _folder: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let (driver, _folder) = start_script("browser.js").await;
        Self { driver, _folder }
    }

    pub async fn call(&self, method: &str, arguments: Value) -> Value {
        self.driver.post(&format!("/{method}"), arguments).await.ok()
    }

    pub async fn open(&self, url: &str) {
        self.call("goto", json!([url])).await;
    }

    pub async fn click(&self, selector: &str) {
        self.call("click", json!([selector])).await;
    }

    /// Types into a field, and presses Enter.
    pub async fn submit(&self, selector: &str, text: &str) {
        self.call("fill", json!([selector, text])).await;
        self.call("press", json!([selector, "Enter"])).await;
    }

    pub async fn evaluate(&self, script: &str) -> Value {
        self.call("evaluate", json!([script])).await
    }

    pub async fn sees(&self, selector: &str) {
        self.call("waitForSelector", json!([selector])).await;
    }

    pub async fn reads(&self, selector: &str, text: &str) {
        self.sees(&format!("{selector}:has-text({})", json!(text))).await;
    }

    pub async fn trouble(&self) -> Value {
        self.driver.get("/trouble").await.ok()
    }
}
