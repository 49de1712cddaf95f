//! The docs and the OpenAPI document say what the program does.

use sqlx::{Column, Row};

use crate::harness::*;

#[tokio::test]
async fn the_openapi_document_equals_its_snapshot() {
    let stack = Stack::new(&[]).await;
    let served = stack.ingest_with(&[]).await.get("/openapi.json").await.ok();
    let text = serde_json::to_string_pretty(&served).unwrap() + "\n";
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/openapi.json"), &text).unwrap();
    }
    assert!(
        text == document("docs/openapi.json"),
        "run the tests with UPDATE_SNAPSHOTS=1, and review the change"
    );
    assert!(served["openapi"].as_str().unwrap().starts_with("3.1"));
}

#[tokio::test]
async fn the_docs_page_needs_nothing_from_outside() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_with(&[]).await;
    let page = api.get("/docs").await;
    assert_contains(page.headers["content-security-policy"].to_str().unwrap(), "default-src 'self'");
    let assets: Vec<&str> =
        page.text.split('"').filter(|part| part.ends_with(".js") || part.ends_with(".css")).collect();
    assert_eq!(assets.len(), 4);
    for asset in assets {
        assert_eq!(api.get(&format!("/{asset}")).await.status, 200, "{asset}");
    }
    assert_contains(&api.get("/docs/swagger-initializer.js").await.text, r#""validatorUrl": "none""#);
}

#[tokio::test]
async fn the_settings_page_lists_every_setting_with_its_default() {
    let page = document("docs/settings.md");
    for command in ["ingest", "consumer"] {
        let help = run(likestream(&[command, "-h"], &[])).await.success();
        for rest in help.split("[env: LIKESTREAM_").skip(1) {
            let key = rest.split(['=', ']']).next().unwrap().to_lowercase();
            let row = page
                .lines()
                .find(|line| line.starts_with(&format!("| `{key}` |")))
                .unwrap_or_else(|| panic!("{key} is missing"));
            if let Some(default) = rest.lines().next().unwrap().split("[default: ").nth(1) {
                assert_contains(row, &format!("`{}`", default.split(']').next().unwrap()));
            }
        }
    }
}

#[tokio::test]
async fn no_sql_recipe_scans_our_tables() {
    let stack = Stack::new(&[]).await;
    let pairs = || {
        (0..200).flat_map(|actor| {
            (0..25).map(move |step| (actor.to_string(), ((actor * 7 + step * 13) % 400).to_string()))
        })
    };
    stack.db.seed("like", pairs()).await;
    stack.db.seed("follow", pairs()).await;
    let posts: Vec<String> = (0..1000).map(|id| format!("({id}, {}, 'title', NOW())", id % 200)).collect();
    let users: Vec<String> = (0..1000).map(|id| format!("({id}, 'name')")).collect();
    let page = document("docs/sql.md");
    let mut blocks = page.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let (application_tables, posts, users) = (blocks.next().unwrap(), posts.join(","), users.join(","));
    stack
        .db
        .execute(&format!(
            "{application_tables} INSERT INTO posts VALUES {posts}; INSERT INTO users VALUES {users}"
        ))
        .await;
    stack.db.execute("ANALYZE TABLE likestream_edges, likestream_counts, posts, users").await;

    let scans_of = async |query: &str| {
        let plan = stack.db.raw_rows(&format!("EXPLAIN FORMAT=TRADITIONAL {query}")).await;
        let cell = |row: &sqlx::mysql::MySqlRow, name: &str| {
            let column = row.columns().iter().find(|column| column.name() == name).unwrap();
            row.get_unchecked::<Option<String>, _>(column.ordinal()).unwrap_or_default()
        };
        // The recipes call our tables e and c. An index that is used only up to the relation or the
        // role is a scan too: an id takes 1,022 bytes of the key.
        let ours: Vec<_> = plan.iter().filter(|row| matches!(&*cell(row, "table"), "e" | "c")).collect();
        assert!(!ours.is_empty(), "{query}");
        let uses_id = |row| cell(row, "key_len").parse::<u32>().is_ok_and(|length| length > 1022);
        ours.into_iter().filter(|row| matches!(&*cell(row, "type"), "ALL" | "index") || !uses_id(row)).count()
    };
    let recipes: Vec<&str> = blocks.collect();
    assert!(recipes.len() >= 2);
    for recipe in recipes {
        assert_eq!(scans_of(recipe).await, 0, "{recipe}");
        assert!(!stack.db.rows(recipe).await.is_empty(), "{recipe}");
    }
    let careless = "SELECT c.count FROM posts p LEFT JOIN likestream_counts c ON c.relation = 'like' AND c.role = 'target' AND c.id = p.id";
    assert_eq!(scans_of(careless).await, 1);
}
