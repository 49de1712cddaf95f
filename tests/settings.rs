//! Flags, variables and the settings file.

use crate::harness::*;

fn write_file(folder: &tempfile::TempDir, text: &str) -> String {
    let file = folder.path().join("likestream.toml");
    std::fs::write(&file, text).unwrap();
    file.to_str().unwrap().into()
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let stack = Stack::new(&[]).await;
    let file = write_file(&stack.folder, "prefix = 'from-file'\nflush_interval = '1s'\n");
    let prefix = async |arguments: &[&str], settings: &[(&str, &str)]| {
        let command =
            stack.command(&[&["status", "--json", "--config", &file], arguments].concat(), settings);
        let status: serde_json::Value = serde_json::from_str(&run(command).await.success()).unwrap();
        status["partitions"][0]["stream_key"].as_str().unwrap().split(':').next().unwrap().to_owned()
    };
    assert_eq!(prefix(&[], &[]).await, "from-file");
    assert_eq!(prefix(&[], &[("PREFIX", "")]).await, "from-file");
    assert_eq!(prefix(&[], &[("PREFIX", "from-variable")]).await, "from-variable");
    assert_eq!(prefix(&["--prefix", "from-flag"], &[("PREFIX", "from-variable")]).await, "from-flag");
}

#[tokio::test]
async fn a_file_works_as_people_save_it() {
    let stack = Stack::new(&[]).await;
    let text = "\u{feff}# mine\r\n\r\nRelations = ['like', 'pin:noself']\r\nLIKESTREAM_API_KEYS = ['a', 'b']\r\nset-cap = 5\r\n";
    let api = stack.ingest_with(&[("CONFIG", &write_file(&stack.folder, text))]).await;
    let put =
        |key| Reply::of(api.request(reqwest::Method::PUT, &edge_path("pin", "x", "x")).bearer_auth(key));
    put("b").await.problem(400, "self_link");
    put("c").await.problem(401, "unauthorized");
}

#[tokio::test]
async fn a_misspelt_key_or_a_bad_value_is_refused_by_its_name() {
    let folder = scratch_folder();
    for (text, expected) in [
        ("flush_intervall = '1s'", "did you mean flush_interval?"),
        ("colour = 'red'", "\"colour\" is not a setting"),
        ("flush_interval = 250", "bad value for flush_interval"),
        ("batch_size = 0", "bad value for batch_size"),
        ("batch_size = 1.5", "bad value for batch_size"),
        ("insecure_no_auth = 'no'", "bad value for insecure_no_auth"),
        ("log_format = 'xml'", "text, json"),
        ("set_cap = 1\nSET-CAP = 2", "set_cap is set twice"),
        ("[consumer]\nbatch_size = 1", "[consumer] is a section"),
        ("\nprefix = ls", "line 2"),
    ] {
        let refusal =
            run(likestream(&["consumer", "--config", &write_file(&folder, text)], &[])).await.refusal();
        assert_contains(&refusal, "likestream.toml");
        assert_contains(&refusal, expected);
    }
    for (setting, expected) in [
        (("API_KEY", "k"), "did you mean LIKESTREAM_API_KEYS?"),
        (("WRITE_KEYS", "k"), "keys go in"),
        (("CACHE_TTL", "600"), "LIKESTREAM_CACHE_TTL"),
        (("PREFIX", "{x}"), "LIKESTREAM_PREFIX"),
        (("RELATIONS", "like,unlike"), "undoes `like`"),
        (("RELATIONS", "events"), "system path"),
        (("CONFIG", "missing.toml"), "missing.toml"),
    ] {
        assert_contains(&run(likestream(&["ingest"], &[setting])).await.refusal(), expected);
    }
}
