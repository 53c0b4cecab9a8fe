//! The embedded Whisper model, on real audio.

use crate::support::media::{SPOKEN, espeak, ffmpeg, speech};
use crate::support::*;

/// Public-domain LibriVox readings with their transcripts, from Debian's pocketsphinx-testdata.
const LIBRIVOX: &str = "/usr/share/pocketsphinx/test/data/librivox";

async fn start(more: &str) -> Proxy {
    Proxy::before(&Agent::text_only().await, more).await
}

#[tokio::test]
async fn every_format_rate_and_channel_count_gives_the_words() {
    let proxy = start("").await;
    let formats = [
        ("audio/x-wav", "-ar 8000 -c:a pcm_mulaw", "a.wav"),
        ("audio/wav", "-ar 96000 -ac 6 -c:a pcm_s24le", "a.wav"),
        ("audio/mp3", "-ar 44100 -ac 2", "a.mp3"),
        ("audio/wav", "-af pan=stereo|c0=c0|c1=-1*c0", "a.wav"),
        ("video/webm", "-c:a libopus -b:a 24k", "a.webm"),
        ("audio/flac", "-ar 22050", "a.flac"),
        ("audio/ogg", "-ar 32000 -c:a libvorbis", "a.ogg"),
        ("audio/ogg; codecs=opus", "-ac 2 -c:a libopus", "a.ogg"),
        ("audio/x-m4a", "-ar 48000 -ac 2", "a.m4a"),
        ("audio/mp4", "-movflags frag_keyframe+empty_moov", "a.mp4"),
        ("audio/webm;codecs=opus", "-c:a libopus -live 1", "a.webm"),
        ("application/octet-stream", "-c:a libopus", "a.webm"),
    ];
    for (media_type, options, name) in formats {
        println!("{media_type} {options}");
        assert_has(
            &proxy.transcript(file(media_type, &ffmpeg(&speech(), options, name))).await,
            SPOKEN,
        );
    }
}

#[tokio::test]
async fn a_human_reading_of_over_thirty_seconds_is_transcribed_to_its_end() {
    let listing = std::fs::read_to_string(format!("{LIBRIVOX}/transcription")).unwrap();
    let (mut inputs, mut expected) = (String::new(), Vec::new());
    // Read twice over, the five sentences last 49 s.
    for line in listing.lines().chain(listing.lines()) {
        let (sentence, id) = line.trim_start_matches("<s>").split_once("</s>").unwrap();
        inputs += &format!(" -i {LIBRIVOX}/{}.wav", id.trim_matches([' ', '(', ')']));
        expected.extend(sentence.split_whitespace());
    }
    let clip = ffmpeg(&[], &format!("{inputs} -filter_complex concat=n=10:v=0:a=1"), "a.flac");
    let heard = start("").await.transcript(file("audio/flac", &clip)).await.to_lowercase();
    let words: Vec<&str> =
        heard.split(|c: char| !c.is_alphabetic()).filter(|it| !it.is_empty()).collect();
    let errors = edit_distance(&expected, &words);
    println!("{errors} errors in {} words: {heard}", expected.len());
    assert!(errors * 4 < expected.len());
    assert_eq!(words.last(), expected.last());
}

fn edit_distance(expected: &[&str], heard: &[&str]) -> usize {
    let mut row: Vec<usize> = (0..=heard.len()).collect();
    for word in expected {
        let mut next = vec![row[0] + 1];
        for (at, other) in heard.iter().enumerate() {
            next.push(
                (row[at] + usize::from(word != other)).min(row[at + 1] + 1).min(next[at] + 1),
            );
        }
        row = next;
    }
    row[heard.len()]
}

#[tokio::test]
async fn speech_after_a_long_pause_is_not_lost() {
    let clip = ffmpeg(&speech(), "-af apad=pad_dur=12,aloop=loop=1:size=300000", "a.wav");
    let heard = start("").await.transcript(file("audio/wav", &clip)).await;
    assert_eq!(heard.matches(SPOKEN).count(), 2, "{heard}");
}

#[tokio::test]
async fn other_languages_are_detected_and_not_translated() {
    let proxy = start("").await;
    let cases = [
        ("de", "Guten Morgen, ich habe eine Frage zu meiner Rechnung.", "ich habe eine"),
        ("es", "Buenos días, tengo una pregunta sobre mi factura.", "sobre mi factura"),
    ];
    for (voice, words, expected) in cases {
        assert_has(&proxy.transcript(file("audio/wav", &espeak(voice, words))).await, expected);
    }
}

#[tokio::test]
async fn silence_and_noise_say_that_there_is_no_speech() {
    let proxy = start("").await;
    for source in
        ["anullsrc", "anoisesrc=a=0.003:seed=1", "anoisesrc=a=0.2:c=pink:seed=1", "sine=f=50"]
    {
        let clip = ffmpeg(&[], &format!("-f lavfi -i {source} -t 4"), "a.wav");
        assert_eq!(
            proxy.transcript(file("audio/wav", &clip)).await,
            "(The audio contains no speech.)",
            "{source}"
        );
    }
    let quiet = ffmpeg(&speech(), "-af volume=-35dB", "a.wav");
    assert_has(&proxy.transcript(file("audio/wav", &quiet)).await, SPOKEN);
}

#[tokio::test]
async fn a_corrupt_or_overlong_clip_is_refused_before_any_model_loads() {
    let proxy = start("[limits]\naudio = '3s'").await;
    let cases: [(&[u8], &str); 4] = [
        (b"", "cannot decode the audio"),
        (b"not audio", "cannot decode the audio"),
        (&speech()[..30], "cannot decode the audio"),
        (&speech(), "limit of 3s"),
    ];
    for (clip, cause) in cases {
        let reply = proxy.send(&[text("a"), file("audio/wav", clip)]).await;
        reply.assert_error(-32005, cause);
        reply.assert_error(-32005, "part 1 (audio/wav)");
    }
    assert!(!proxy.log().concat().contains("model loaded"));
}

#[tokio::test]
async fn a_model_loads_from_a_folder_and_can_read_a_videos_soundtrack() {
    let pulled: Value =
        serde_json::from_slice(&run(modalgate().args(["models", "pull", "audio", "--json"])))
            .unwrap();
    let more = format!(
        "transcoders = {{ video = 'local' }}\n[transcoders.local]\nkind = 'whisper'\nlanguage = 'en'\nmodel = {}",
        pulled["models"][0]["folder"]
    );
    let video = ffmpeg(&speech(), "-f lavfi -i color=s=64x64 -shortest", "a.mp4");
    assert_has(&start(&more).await.transcript(file("video/mp4", &video)).await, SPOKEN);

    // Newer models have their `suppress_tokens` only in `generation_config.json`.
    let (original, copy) =
        (std::path::Path::new(pulled["models"][0]["folder"].as_str().unwrap()), Folder::with(&[]));
    for name in ["tokenizer.json", "model.safetensors"] {
        std::os::unix::fs::symlink(original.join(name), copy.path(name)).unwrap();
    }
    let mut config: Value =
        std::fs::read_to_string(original.join("config.json")).unwrap().parse().unwrap();
    copy.write(
        "generation_config.json",
        json!({ "suppress_tokens": config["suppress_tokens"].take() }).to_string(),
    );
    copy.write("config.json", config.to_string());
    let proxy = start(&format!("[transcoders.audio]\nmodel = {:?}", copy.path(""))).await;
    assert_has(&proxy.transcript(file("audio/wav", &speech())).await, SPOKEN);

    let proxy = start("[transcoders.audio]\nmodel = '.'").await;
    proxy
        .send(&[file("audio/wav", &speech())])
        .await
        .assert_error(-32603, "config.json is missing");
}

#[tokio::test]
async fn a_truncated_or_holed_clip_is_refused_rather_than_heard_in_part() {
    let proxy = start("").await;
    let formats = [
        ("wav", ""),
        ("mp3", ""),
        ("flac", ""),
        ("ogg", ""),
        ("opus", ""),
        ("webm", ""),
        ("m4a", "-movflags faststart"),
    ];
    for (format, options) in formats {
        let whole = ffmpeg(&speech(), options, &format!("a.{format}"));
        let mut damaged = vec![whole[..whole.len() * 3 / 4].to_vec()];
        // Zeroes in a WAV are only silence.
        if format != "wav" {
            damaged.push_mut(whole.clone())[whole.len() / 2..whole.len() * 3 / 4].fill(0);
        }
        for clip in damaged {
            println!("{format}, {} bytes", clip.len());
            proxy
                .send(&[file("audio/mpeg", &clip)])
                .await
                .assert_error(-32005, "cannot decode the audio");
        }
    }
}

#[tokio::test]
async fn joined_mp3s_are_heard_to_the_end() {
    let joined = [espeak("en", "Good morning."), speech()]
        .map(|it| ffmpeg(&it, "-ar 22050", "a.mp3"))
        .concat();
    assert_has(&start("").await.transcript(file("audio/mpeg", &joined)).await, SPOKEN);
}

#[tokio::test]
async fn a_dense_clip_is_decoded_as_a_stream() {
    let clip = ffmpeg(&[], "-f lavfi -i anullsrc=r=384000:cl=mono -t 120", "a.flac");
    let proxy = start("").await;
    let before = proxy.peak_bytes();
    assert_has(&proxy.transcript(file("audio/flac", &clip)).await, "no speech");
    let grown = proxy.peak_bytes() - before;
    assert!(grown < 50_000_000, "{grown} bytes, for 184 MB of samples");
}

#[tokio::test]
async fn a_few_words_in_no_clear_language_are_taken_to_be_in_the_last_one() {
    let folder = Folder::with(&[]);
    folder.write("end.wav", espeak("de", "Danke. Okay. Computer."));
    let start_of_it = espeak("de", "Guten Morgen, ich habe eine Frage zu meiner Rechnung.");
    let options = format!(
        "-i {} -filter_complex [0]apad=whole_dur=31[a];[a][1]concat=v=0:a=1",
        folder.path("end.wav").display()
    );
    let heard = start("")
        .await
        .transcript(file("audio/wav", &ffmpeg(&start_of_it, &options, "a.wav")))
        .await;
    assert_has(&heard, "ich habe eine");
    assert_has(&heard, "Danke");
}

/// Two clips through an ffmpeg filter, as the proxy writes them down.
async fn heard(proxy: &Proxy, first: &[u8], second: &[u8], filter: &str) -> String {
    let folder = Folder::with(&[]);
    folder.write("second.wav", second);
    let options = format!("-i {} -filter_complex {filter}", folder.path("second.wav").display());
    proxy.transcript(file("audio/wav", &ffmpeg(first, &options, "a.wav"))).await
}

fn reading() -> Vec<u8> {
    std::fs::read(format!("{LIBRIVOX}/sense_and_sensibility_01_austen_64kb-0880.wav")).unwrap()
}

#[tokio::test]
async fn each_language_is_written_as_it_was_spoken() {
    let proxy = start("").await;
    let spanish = espeak("es", "Buenos días, tengo una pregunta sobre mi factura.");
    for (first, second) in [(&reading(), &spanish), (&spanish, &reading())] {
        let text = heard(&proxy, first, second, "concat=v=0:a=1").await;
        assert_has(&text, "young man");
        assert_has(&text, "mi factura");
    }
}

#[tokio::test]
async fn speech_in_no_language_that_whisper_can_tell_is_not_left_out_silently() {
    let proxy = start("").await;
    let french = espeak("fr", "Bonjour, j'ai une question sur ma facture du mois dernier.");
    // Whether Whisper makes words of this voice depends on the processor's rounding. Either way, something stands for it.
    let text = heard(&proxy, &reading(), &french, "concat=v=0:a=1").await;
    assert_has(&text, "young man. ");
    let text = heard(&proxy, &french, &reading(), "concat=v=0:a=1").await;
    assert_has(&text, " He was not");
}

#[tokio::test]
async fn a_foreign_sentence_between_two_others_is_written_or_marked_in_its_place() {
    let proxy = start("").await;
    let last = format!("{LIBRIVOX}/sense_and_sensibility_01_austen_64kb-0930.wav");
    for (voice, sentence) in [
        ("es", "Quiero devolver el paquete que llegó el lunes."),
        ("pl", "Dzień dobry, mam pytanie dotyczące mojego rachunku."),
    ] {
        let folder = Folder::with(&[]);
        folder.write("foreign.wav", espeak(voice, sentence));
        let foreign = folder.path("foreign.wav");
        let options =
            format!("-i {} -i {last} -filter_complex concat=n=3:v=0:a=1", foreign.display());
        let text =
            proxy.transcript(file("audio/wav", &ffmpeg(&reading(), &options, "a.wav"))).await;
        let between = text.split_once("young man").and_then(|it| it.1.split_once("might even"));
        let (between, rest) = between.expect(&text);
        assert!(between.len() > 15 && !rest.contains("unclear"), "{text}");
    }
}

#[tokio::test]
async fn the_sides_of_a_call_are_written_apart_and_in_order() {
    let proxy = start("").await;
    let call = |left: &str, right: &str| {
        format!(
            "[0]{left},aresample=16000,apad=whole_dur=14[l];[1]{right},aresample=16000,apad=whole_dur=14[r];[l][r]join=map=0.0-FL|1.0-FR"
        )
    };
    let at_once = call("adelay=1500", "volume=-26dB");
    let in_turn = call("apad=whole_dur=8,aloop=loop=1:size=128000", "adelay=3500");
    let with_echo = format!("{in_turn},pan=stereo|c0=c0|c1=0.1*c0+0.05*c1");
    for (filter, channels) in [(at_once, "21"), (in_turn, "121"), (with_echo, "121")] {
        let text = heard(&proxy, &reading(), &speech(), &filter).await;
        assert_eq!(text.lines().count(), channels.len(), "{text}");
        for (line, channel) in text.lines().zip(channels.chars()) {
            assert!(line.starts_with(&format!("Channel {channel}: ")), "{text}");
            assert_has(line, if channel == '1' { "young man" } else { SPOKEN });
        }
    }
    // Two microphones in one room.
    let text = heard(&proxy, &speech(), &speech(), &call("anull", "adelay=7")).await;
    assert!(text.matches(SPOKEN).count() == 1 && !text.contains("Channel"), "{text}");
}

#[tokio::test]
async fn a_single_word_arrives_and_other_sounds_make_none() {
    let proxy = start("").await;
    let word = espeak("en", "No.");
    for options in ["-ar 8000", "-af adelay=3000,apad=pad_dur=3"] {
        let text = proxy.transcript(file("audio/wav", &ffmpeg(&word, options, "a.wav"))).await;
        assert_eq!(text.to_lowercase().trim_end_matches('.'), "no");
    }
    let ticks = "aevalsrc=sin(9000*t)*exp(-90*(2*t-floor(2*t)))";
    let siren = "aevalsrc=0.4*sin(5000*t+300*sin(4*t))";
    let rotor = "anoisesrc=c=brown:seed=2,tremolo=f=14:d=1";
    for source in [ticks, siren, rotor] {
        let clip = ffmpeg(&[], &format!("-f lavfi -i {source} -t 5"), "a.wav");
        let text = proxy.transcript(file("audio/wav", &clip)).await;
        assert_eq!(text, "(The audio contains no speech.)", "{source}");
    }
}

#[tokio::test]
async fn speech_is_still_heard_where_the_voice_model_cannot_be_had() {
    let proxy = start("[transcoders.audio]\nvoice_model = '.'").await;
    assert_has(&proxy.transcript(file("audio/wav", &speech())).await, SPOKEN);
    assert_has(&proxy.log().concat(), "without its `voice_model`");
}
