//! A plan's `convert` option, and the bundled policies' settings that use it.

use base64::Engine;

use crate::support::guests::{self, order, with_unruly};
use crate::support::media::{OCR, SHOWN, ffmpeg, from_python, screenshot, speech};
use crate::support::*;

const CONVERT: &str = "settings = { convert = true }";

/// Red on the left and blue on the right, as a camera held upright stores it, with its location.
fn photograph(format: &str) -> Vec<u8> {
    from_python(&format!(
        "import pillow_heif\nfrom PIL import Image, ImageCms\npillow_heif.register_heif_opener()\n\
         image = Image.new('RGB', (300, 400), 'blue')\nimage.paste('red', (0, 0, 150, 400))\n\
         exif = Image.Exif()\nexif[0x0112] = 6\nexif.get_ifd(0x8825)[2] = (52.0, 31.0, 12.0)\n\
         profile = ImageCms.ImageCmsProfile(ImageCms.createProfile('sRGB')).tobytes()\n\
         image.rotate(90, expand=True).save(out, {format:?}, exif=exif.tobytes(), icc_profile=profile)"
    ))
}

fn content(part: &Value) -> Vec<u8> {
    base64::engine::general_purpose::STANDARD.decode(part["raw"].as_str().unwrap()).unwrap()
}

/// What Pillow makes of a part.
fn seen(part: &Value) -> Value {
    let folder = Folder::with(&[]);
    folder.write("picture", content(part));
    let seen = from_python(&format!(
        "import json\nfrom PIL import Image\nimage = Image.open({:?})\n\
         left = image.convert('RGBA').getpixel((2, image.height // 2))\n\
         print(json.dumps(dict(format=image.format, size=image.size, left=[round(it / 255) for it in left], \
         exif=len(image.getexif()), profile=bool(image.info.get('icc_profile')))))",
        folder.path("picture")
    ));
    serde_json::from_slice(&seen).unwrap()
}

#[tokio::test]
async fn a_picture_reaches_the_agent_in_its_format_upright_and_with_no_location() {
    let sources = [("image/heic", "HEIF"), ("image/webp", "WEBP"), ("image/jpeg", "JPEG")];
    let targets = [
        ("image/png", "PNG", "png"),
        ("image/jpeg", "JPEG", "jpg"),
        ("image/webp", "WEBP", "webp"),
    ];
    for ((from, saved_as), (to, format, extension)) in sources.into_iter().zip(targets) {
        let proxy = Proxy::before(&Agent::accepting(&["text/plain", to]).await, CONVERT).await;
        let original = photograph(saved_as);
        let mut part = file(from, &original);
        (part["filename"], part["metadata"]) = ("IMG 1.old".into(), json!({ "mine": 1 }));
        let reply = proxy.send(&[text("look"), part]).await;
        let got = &reply.received()[1];
        let expected = json!({ "format": format, "size": [300, 400], "left": [1, 0, 0, 1], "exif": 0, "profile": true });
        assert_eq!(seen(got), expected, "{from}");
        assert_eq!(
            (&got["mediaType"], &got["filename"]),
            (&json!(to), &json!(format!("IMG 1.{extension}")))
        );
        let provenance = json!({ "sourceMediaType": from, "filename": "IMG 1.old", "sha256": sha256(&original) });
        assert_eq!(got["metadata"], json!({ "mine": 1, "modalgate": provenance }));
        let logged = &proxy.last_decision().await["parts"][1];
        assert_eq!((&logged["action"], &logged["converted_to"]), (&json!("native"), &json!(to)));
    }
}

#[tokio::test]
async fn max_side_shrinks_a_picture_and_never_enlarges_one() {
    let agent = Agent::accepting(&["image/*", "audio/*"]).await;
    for (most, size) in [(200, [150, 200]), (4000, [300, 400])] {
        let proxy = Proxy::before(&agent, &format!("settings = {{ max_side = {most} }}")).await;
        let clip = file("audio/wav", &speech());
        let reply = proxy.send(&[file("image/jpeg", &photograph("JPEG")), clip.clone()]).await;
        let picture = seen(&reply.received()[0]);
        assert_eq!((&picture["format"], &picture["size"]), (&json!("JPEG"), &json!(size)));
        assert_eq!(reply.received()[1], clip);
    }
}

#[tokio::test]
async fn transparency_is_kept_or_made_white_and_each_page_becomes_a_part() {
    let make = |save: &str| {
        from_python(&format!(
            "import io\nfrom PIL import Image\nfile = io.BytesIO()\n{save}\nout.write(file.getvalue())"
        ))
    };
    let clear = file("image/webp", &make("Image.new('RGBA', (9, 9)).save(file, 'WEBP')"));
    for (to, left) in [("image/png", [0, 0, 0, 0]), ("image/jpeg", [1, 1, 1, 1])] {
        let proxy = Proxy::before(&Agent::accepting(&[to]).await, CONVERT).await;
        assert_eq!(
            seen(&proxy.send(std::slice::from_ref(&clear)).await.received()[0])["left"],
            json!(left)
        );
    }
    let pages = make(
        "Image.new('L', (8, 8)).save(file, 'TIFF', save_all=True, append_images=[Image.new('RGB', (5, 6))])",
    );
    let proxy = Proxy::before(&Agent::accepting(&["image/png"]).await, CONVERT).await;
    let mut part = file("image/tiff", &pages);
    part["filename"] = "fax.tif".into();
    let reply = proxy.send(&[part]).await;
    let got = reply.received().iter().map(|it| json!([it["filename"], seen(it)["size"]]));
    assert_eq!(Value::from_iter(got), json!([["fax-1.png", [8, 8]], ["fax-2.png", [5, 6]]]));
}

#[tokio::test]
async fn sound_is_converted_without_losing_a_sample() {
    let samples = |clip: &[u8]| ffmpeg(clip, "-f s16le", "samples");
    for to in ["audio/wav", "audio/flac"] {
        let proxy = Proxy::before(&Agent::accepting(&[to]).await, CONVERT).await;
        for options in ["-ar 44100 -ac 2", "-ar 8000", "-t 0.001"] {
            let clip = ffmpeg(&speech(), options, "a.aiff");
            let reply = proxy.send(&[file("audio/aiff", &clip)]).await;
            assert_eq!(reply.received()[0]["mediaType"], to);
            assert!(samples(&content(&reply.received()[0])) == samples(&clip), "{to} {options}");
        }
        let dense = ffmpeg(&speech(), "-t 1 -ar 192000 -ac 6", "a.caf");
        let reply = proxy.send(&[file("audio/x-caf", &dense)]).await;
        assert_eq!(samples(&content(&reply.received()[0])).len(), 96_000 * 2);
    }
}

#[tokio::test]
async fn what_is_not_converted_is_still_turned_into_text() {
    let (agent, picture) =
        (Agent::accepting(&["text/plain", "image/webp"]).await, file("image/png", &screenshot()));
    assert_has(&Proxy::before(&agent, OCR).await.transcript(picture.clone()).await, SHOWN);
    let proxy = Proxy::before(&Agent::text_only().await, &format!("{CONVERT}\n{OCR}")).await;
    assert_has(&proxy.transcript(picture.clone()).await, SHOWN);

    let proxy =
        Proxy::before(&agent, &format!("policy = 'priority-threshold'\n{CONVERT}\n{OCR}")).await;
    for (priority, key) in [(0.9, "raw"), (0.1, "text")] {
        let metadata = json!({ "priority": priority });
        let reply =
            proxy.post(with(message(std::slice::from_ref(&picture)), "metadata", metadata)).await;
        assert!(reply.received()[0][key].is_string(), "{priority}");
    }
}

#[tokio::test]
async fn a_damaged_file_or_too_large_a_result_is_refused_and_nothing_is_forwarded() {
    let agent = Agent::accepting(&["image/png", "audio/wav"]).await;
    let proxy = Proxy::before(&agent, &format!("{CONVERT}\n[limits]\nbody = '150kB'")).await;
    let noise = from_python(
        "from PIL import Image\nImage.effect_noise((600, 600), 90).save(out, 'JPEG', quality=3)",
    );
    let cases = [
        (
            file("image/jpeg", &photograph("JPEG")[..1500]),
            "part 0 (image/jpeg) was not converted to image/png",
        ),
        (file("image/jpeg", &noise), "limits.body"),
        (file("audio/ogg", &ffmpeg(&speech(), "", "a.opus")), "limits.body"),
    ];
    for (part, cause) in cases {
        proxy.send(&[part]).await.assert_error(-32005, cause);
    }
    assert!(agent.calls().is_empty());
}

#[tokio::test]
async fn a_plan_that_asks_for_an_impossible_conversion_fails() {
    let proxy = with_unruly(&Agent::accepting(&["*/*"]).await, "policy = 'unruly'").await;
    let parts = [text("a"), file("image/png", &screenshot()), file("audio/wav", &speech())];
    let send = async |convert: Value| {
        proxy.post(order("options", Some(&json!({ "convert": convert }).to_string()), &parts)).await
    };
    let reply = send(json!({ "1": { "mediaType": "image/JPG", "maxSide": 50 } })).await;
    assert_eq!(reply.received()[1]["mediaType"], "image/jpeg");
    let cases = [
        (json!({ "0": { "mediaType": "image/png" } }), "text/plain cannot be converted"),
        (json!({ "1": { "mediaType": "audio/wav" } }), "image/png cannot be converted"),
        (json!({ "3": { "mediaType": "image/png" } }), "does not exist"),
        (json!({ "2": { "mediaType": "audio/flac", "maxSide": 9 } }), "only to a picture"),
        (json!({ "1": { "mediaType": "image/png", "maxSide": 0 } }), "its `convert`"),
        (json!({ "1": { "mediaType": "image/png", "side": 9 } }), "unknown field"),
    ];
    for (convert, cause) in cases {
        send(convert).await.assert_error(-32603, cause);
    }
}

#[tokio::test]
async fn an_earlier_bundled_policy_can_be_pinned_once_its_file_is_in_the_folder() {
    for name in ["capability-only", "priority-threshold", "text-bottleneck"] {
        let released = std::fs::read(in_repository(&format!("tests/fixtures/{name}-1.1.0.wasm")));
        let (released, path) = (released.unwrap(), format!("policies/{name}.wasm"));
        let label = guests::label(name, &released);
        let config = Agent::text_only().await.config(&format!("policy = '{label}'"));
        let proxy = Proxy::start_with(&config, &[(&path, &released)]).await;
        assert_eq!(proxy.send(&[text("a")]).await.header("modalgate-policy"), label);
    }
}
