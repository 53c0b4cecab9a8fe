use anyhow::Result;

use super::*;

const AGENT: &str = "[agents.desk]\nurl = 'http://127.0.0.1:1'\n";

fn load(text: impl AsRef<[u8]>) -> Result<Config> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Source { file: Some(file.path().into()), ..Source::default() }.load()
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let clean = format!("# Café\n\n{AGENT}settings = {{ greeting = 'grüß' }}\n");
    let saved = format!("\u{feff}{}", clean.replace('\n', " \r\n"));
    assert_eq!(load(saved).unwrap().agents, load(clean).unwrap().agents);
}

#[test]
fn a_mistake_is_named_with_its_place() {
    let cases = [
        ("[limits]\nbdy = 1", "line 4: unknown field `bdy`"),
        ("timeout = 5", "line 3"),
        ("timeout = '0s'", "agents.desk: `timeout` must be more than zero"),
        ("token = 'hunter2'", "line 3: a secret is written"),
        ("token = { env = 'MODALGATE_TEST_UNSET' }", "$MODALGATE_TEST_UNSET"),
        ("headers = 'Authorization: hunter2'", "line 3: invalid type: a string, expected a map"),
        ("input_modes = ['png']", "give media types"),
        ("card_url = 'localhost:8000'", "http://"),
        ("card_url = 'http://me:hunter2@host/'", "must not hold credentials"),
        ("transcoders = { audio = 'nothing' }", "no [transcoders.nothing]"),
        ("transcoders = { audio = 'image' }", "cannot transcode audio"),
        ("[transcoders.x]", "transcoders.x: `kind` is missing"),
        ("[transcoders.audio]\nkind = 'openai'", "needs `url` and `model`"),
        ("[transcoders.audio]\nurl = 'http://host/'", "`url` does not apply"),
        ("[transcoders.audio]\nmodel = 'base'", "neither a folder nor OWNER/NAME"),
        ("[agents.'a/b']\nurl = 'http://host/'", "not a usable name"),
        ("[admin]\nlisten = '0.0.0.0:9090'", "admin.token is required"),
        ("[limits]\nfetch_hosts = ['http://files']", "leave out the scheme"),
    ];
    for (more, expected) in cases {
        let error = format!("{:#}", load(format!("{AGENT}{more}")).unwrap_err());
        assert!(error.contains(expected) && !error.contains("hunter2"), "{more}: {error}");
    }
    assert!(format!("{:#}", load("").unwrap_err()).contains("there is no agent"));
    assert!(format!("{:#}", load(b"\xff\xfe[\0").unwrap_err()).contains("UTF-8"));
}
