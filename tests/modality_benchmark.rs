//! `examples/modality-benchmark`, on real models and on a few files that are laid out as its data sets are.

use std::process::Command;

use crate::support::*;

fn data() -> Folder {
    let folder = Folder::with(&[]);
    let changed = |file: &[u8], filter: String, name| media::ffmpeg(file, &filter, name);
    for (class, (sound, word, voice)) in
        [("001 - Dog bark", "woof", "en-us"), ("002 - Rain", "splash", "en-gb")]
            .into_iter()
            .enumerate()
    {
        for (fold, take, split) in [(1, 10, "train"), (2, 5, "val"), (3, 0, "test")] {
            let speed = format!("-af atempo=1.{fold}");
            folder.write(
                &format!("ESC-10/{sound}/{fold}-1-A.ogg"),
                changed(&media::espeak(voice, word), speed.clone(), "a.ogg"),
            );
            let digit = changed(&media::espeak(voice, &class.to_string()), speed, "a.wav");
            folder.write(
                &format!("free-spoken-digit-dataset/recordings/{class}_{voice}_{take}.wav"),
                digit,
            );
            let photo = changed(
                &media::screenshot(),
                format!("-vf scale=9{fold}:90,hue=b={class}"),
                "a.jpg",
            );
            folder.write(&format!("GroceryStoreDataset/dataset/{split}/{word}/1.jpg"), photo);
            folder.write(
                &format!("GroceryStoreDataset/dataset/{split}.txt"),
                format!("{split}/woof/1.jpg, 0, 0\n{split}/splash/1.jpg, 1, 1\n"),
            );
        }
    }
    let intents = ["balance", "transfer", "visa", "flight"];
    let asked = |start: &str| intents.map(|it| json!([format!("{start} my {it}"), it]));
    folder.write(
        "oos-eval/data/domains.json",
        json!({ "banking": intents[..2], "travel": intents[2..] }).to_string(),
    );
    let splits = json!({ "train": asked("tell me about"), "val": asked("what about"), "test": asked("please check") });
    folder.write("oos-eval/data/data_full.json", splits.to_string());
    folder
}

#[test]
fn it_says_where_to_get_its_data_and_then_reports_every_task_and_policy() {
    let benchmark = |folder: &Folder| {
        let mut command = Command::new(in_repository("examples/modality-benchmark/run"));
        command.env("MODALGATE", modalgate().get_program()).current_dir(folder.path(""));
        outcome(command.args([".", "--out=out"]))
    };
    let (code, _, noted) = benchmark(&Folder::with(&[]));
    assert_eq!((code, noted.matches("git clone https://github.com/").count()), (1, 4), "{noted}");

    let folder = data();
    let (code, report, noted) = benchmark(&folder);
    assert_eq!(code, 0, "{noted}");
    for name in
        ["sound", "speaker", "product", "digit", "call", "screenshot", "adaptive", "hindsight"]
    {
        assert_has(&report, name);
    }
    for row in [
        "| θ = ",
        "| adaptive, feedback on 100% |",
        "| adaptive, feedback on 20% |",
        "| Really run |",
    ] {
        assert_has(&report, row);
    }
    assert_has(&folder.read("out/accuracy-cost.svg"), "<svg");
    for (policy, action) in [("capability-only", "native"), ("text-bottleneck", "transcode")] {
        let results = folder.lines(&format!("out/fixed/{policy}.jsonl"));
        assert_eq!(results.len(), 12);
        assert!(results.iter().all(|it| it["answer"].is_string()), "{results:?}");
        assert_eq!(results[0]["profile"]["audio"], json!({ action: 1 }));
    }
    // Only the words in the picture tell these apart.
    let read = folder.lines("out/tasks/screenshot-text.jsonl");
    assert!(read.iter().all(|it| it["correct"] == true), "{read:?}");
}
