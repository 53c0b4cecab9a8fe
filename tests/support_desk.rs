//! `examples/support-desk`, on real models.

use std::process::Command;

use crate::support::*;

/// The smallest that run, since this is about the pipelines and not the answers.
const MODELS: &str = "voice.model = 'openai/whisper-tiny'
vision.model = 'HuggingFaceTB/SmolVLM-256M-Instruct'
text.model = 'HuggingFaceTB/SmolLM2-135M-Instruct'";

#[test]
fn a_task_of_each_category_goes_through_both_pipelines() {
    let folder = Folder::with(&[("models.toml", MODELS)]);
    for (reasoner, limit) in [("rules", 4), ("model", 1)] {
        let options = format!(
            "eval --reasoner {reasoner} --limit {limit} --out {reasoner} --models models.toml --tasks tasks --port 0"
        );
        let mut command = Command::new(in_repository("examples/support-desk/run"));
        command.env("MODALGATE", modalgate().get_program()).current_dir(folder.path(""));
        assert_has(&String::from_utf8(run(command.args(options.split(' ')))).unwrap(), "McNemar");

        for (policy, action) in [("capability-only", "native"), ("text-bottleneck", "transcode")] {
            let results = folder.lines(&format!("{reasoner}/{policy}.jsonl"));
            assert_eq!(results.len(), limit);
            assert!(results.iter().all(|it| it["answer"].is_string()), "{results:?}");
            assert_eq!(results[0]["profile"]["audio"], json!({ action: 1 }));
            if reasoner == "rules" {
                assert_eq!(results[1]["profile"]["image"], json!({ action: 1 }));
                // Each is right only if what was said has been heard.
                assert!(
                    results[0]["correct"] == true && results[1]["correct"] == true,
                    "{results:?}"
                );
            }
        }
    }

    let tasks = folder.lines("tasks/tasks.jsonl");
    let distinct = |key: &str| {
        std::collections::BTreeSet::from_iter(tasks.iter().map(|it| it[key].to_string())).len()
    };
    assert_eq!(["id", "category", "expected"].map(distinct), [50, 4, 8]);
}
